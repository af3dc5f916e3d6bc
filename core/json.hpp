#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace steptime::inline core {

using Json = nlohmann::ordered_json;

/// Parses JSON, allowing comments and trailing commas. Throws InputError, which begins with `name`, on bad syntax,
/// a repeated key, or a document past the limits.
Json parse_json(std::string text, std::string_view name);

/// Returns indented JSON with a final newline.
std::string to_text(const Json& json);
/// Returns JSON on one line. Use this or to_text, and not `dump`, which throws if a user's text is not UTF-8.
std::string compact_text(const Json& json);

}  // namespace steptime::inline core
