// The playground's form, which follows from the declared keys of a scenario.
#pragma once

#include "core/settings.hpp"

namespace steptime::web {

/// Lists each key that holds one value: its `path`, its `meaning`, and the `words` that it may take.
Json form_fields();
/// Returns the value of each such key that the settings state, by its path.
Json field_values(const Settings& settings);
/// Returns the declared key that a message about `file` is located at, or nothing.
std::string key_in_message(std::string_view message, std::string_view file);

}  // namespace steptime::web
