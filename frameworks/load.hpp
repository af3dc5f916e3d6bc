// Reads a scenario together with the other tools' files that it names, such as `parallel.deepspeed_config`.
#pragma once

#include "sim/scenario/scenario.hpp"

namespace steptime {

// These throw InputError.
Scenario load_scenario(const Settings& settings, Reading& reading);
Scenario load_scenario(const Settings& settings);

}  // namespace steptime
