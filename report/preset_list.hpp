#pragma once

#include <string>
#include <string_view>

#include "core/json.hpp"
#include "core/spelling.hpp"

namespace steptime {

/// An empty `kind` gives the names of every kind; one kind comes with descriptions. Throws InputError on an unknown
/// kind.
std::string presets_text(std::string_view kind);
Json presets_json(std::string_view kind);

}  // namespace steptime
