// Reads a scenario together with the other tools' files that it names, such as `parallel.deepspeed_config`.
#pragma once

#include "sim/scenario/scenario.hpp"

namespace steptime::frameworks {

// Both overloads throw InputError if the scenario is invalid.
sim::Scenario load_scenario(const Settings& settings, sim::Reading& reading);
sim::Scenario load_scenario(const Settings& settings);

}  // namespace steptime::frameworks
