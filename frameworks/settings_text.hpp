// Writes a tool's keys in its own syntax. Whatever text a user gave stays text there.
#pragma once

#include "frameworks/writers.hpp"

namespace steptime::frameworks {

enum class Syntax { yaml, json, toml, recipe, shell };

/// Each of `comments` must be one line.
std::string settings_text(Syntax syntax, const SettingsSheet& sheet, const std::vector<std::string>& comments);
/// Tells how to give one key this value. Null removes the key.
std::string edit_text(Syntax syntax, const std::string& key, const Json& value);
/// Returns a plain word as it is, and any other value as JSON in ASCII, which no comment's syntax can break.
std::string inline_text(const Json& value);

}  // namespace steptime::frameworks
