// How far to trust a step time.
//
// Each series of published runs was predicted with the constants fitted to the other series. The range runs from the
// 10th to the 90th percentile of measured over predicted, with every series weighing the same. It holds only for
// scenarios like those runs: each of a scenario's traits must occur in a series that was predicted fairly well.
// `./dev bench steps` works out the figures, which are in presets/validation/steps.json.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace steptime::sim {

/// Predictions for one model on the same GPUs that differ by less than this share cannot be told apart.
inline constexpr double indistinct_share = 0.03;

struct StepRange {
  Duration min;
  Duration max;
  /// What the scenario has that could make its errors unlike another's, such as "hopper GPUs".
  std::vector<std::string> traits;
  /// Why the range may not hold.
  std::vector<std::string> caveats;
  /// What the prediction leaves out of the scenario. If there is anything, `caveats` says so too.
  std::vector<std::string> not_modelled;

  bool is_validated() const { return caveats.empty(); }
};

StepRange estimate_range(const Scenario& scenario, Duration step_time);

}  // namespace steptime::sim
