#pragma once

#include "core/json.hpp"
#include "core/text_file.hpp"

namespace steptime::frameworks {

/// Returns a TOML file's values under their dotted paths, as a command line names them. Throws InputError.
Json parse_flat_toml(const NamedText& file);

}  // namespace steptime::frameworks
