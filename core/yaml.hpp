#pragma once

#include <string>

#include "core/json.hpp"

namespace steptime::inline core {

/// Reads unquoted scalars as PyYAML does, so `no` is false. Throws InputError, which begins with `name`, on bad syntax,
/// a repeated key, or a document past the limits.
Json parse_yaml(const std::string& text, std::string_view name);

}  // namespace steptime::inline core
