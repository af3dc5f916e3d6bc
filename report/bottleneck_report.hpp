#pragma once

#include "planning/result.hpp"

namespace steptime::report {

/// Says what limits the step, and what would help.
std::string explain_bottleneck(const sim::Scenario& scenario, const sim::Prediction& prediction,
                               const sim::Bottleneck& bottleneck);
inline std::string explain_bottleneck(const planning::Result& result) {
  return explain_bottleneck(result.scenario, result.prediction, result.bottleneck);
}

}  // namespace steptime::report
