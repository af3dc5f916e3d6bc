#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace steptime::inline core {

using Json = nlohmann::ordered_json;

/// Parses JSON, allowing comments and trailing commas. Throws InputError, which begins with `name`, on bad syntax,
/// a repeated key, or a document past the limits.
Json parse_json(std::string text, std::string_view name);

/// Indented, with a final newline.
std::string to_text(const Json& json);
/// On one line. Use these two and not `dump`, which throws if a user's words are not UTF-8.
std::string compact_text(const Json& json);

}  // namespace steptime::inline core
