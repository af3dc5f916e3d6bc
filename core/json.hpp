#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace steptime {

using Json = nlohmann::ordered_json;

/// Parses JSON, allowing comments and trailing commas. Throws InputError, which begins with `name`, on bad syntax,
/// a repeated key or nesting deeper than 64.
Json parse_json(std::string text, std::string_view name);

/// Indented, with a final newline.
std::string to_text(const Json& json);

}  // namespace steptime
