#pragma once

#include "planning/result.hpp"

namespace steptime {

/// Says what limits the step, and what would help.
std::string explain_bottleneck(const Scenario& scenario, const Prediction& prediction, const Bottleneck& bottleneck);
inline std::string explain_bottleneck(const Result& result) {
  return explain_bottleneck(result.scenario, result.prediction, result.bottleneck);
}

}  // namespace steptime
