// The parts of `run`'s report on how steps vary, and on who holds them up.
#pragma once

#include "sim/analysis/stragglers.hpp"

namespace steptime {

std::string spread_text(const StepSeries& steps);
Json spread_json(const StepSeries& steps);

std::string stragglers_text(const Scenario& scenario, const Prediction& prediction, const Stragglers& stragglers);
Json stragglers_json(const Stragglers& stragglers);

}  // namespace steptime
