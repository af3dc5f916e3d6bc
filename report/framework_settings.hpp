#pragma once

#include <string>

#include "sim/scenario/scenario.hpp"

namespace steptime {

/// What to tell the scenario's framework, so that it runs this layout. It comes from the `settings` of the preset: each
/// is a line, in which `$name` stands for a fact, and then the conditions under which it is needed.
std::string framework_settings(const Scenario& scenario);

}  // namespace steptime
