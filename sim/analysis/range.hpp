// How far to trust a step time.
//
// The logarithm of measured over predicted is taken to be a sum of independent errors: one for each Cause, weighted by
// the step's exposure to it, and one of the run's own. Their sizes are fitted to published runs, each predicted with
// the constants of the other series. A GPU that borrows its kernels' rates adds to the errors of its kernels, and a
// trait that no series has adds to the run's own. A calibration's measurements are observations of the causes, which
// narrow them as in a Kalman filter. The range is the narrowest that held eight runs in ten, in standard deviations of
// that sum.
// `./dev bench steps` works out the figures, which are in presets/validation/steps.json.
#pragma once

#include <string>
#include <vector>

#include "sim/analysis/prediction.hpp"

namespace steptime::sim {

/// Predictions for one model on the same GPUs that differ by less than this share cannot be told apart.
inline constexpr double indistinct_share = 0.03;

struct StepRange {
  Duration min;
  Duration max;
  /// What the scenario has that could make its errors unlike another's, such as "hopper GPUs".
  std::vector<std::string> traits;
  /// Why nothing measured supports the range.
  std::vector<std::string> caveats;
  /// Why the range is wider than usual.
  std::vector<std::string> widened_by;
  /// What the prediction leaves out of the scenario. If there is anything, `caveats` says so too.
  std::vector<std::string> not_modelled;

  Exposures exposures;
  /// The covariances of the causes' errors, and the variance of the error that is this run's own.
  std::array<std::array<double, cause_count>, cause_count> covariance{};
  double own_variance = 0;

  bool is_validated() const { return caveats.empty(); }
};

/// The prediction must still hold its Job.
StepRange estimate_range(const Scenario& scenario, const Prediction& prediction);

/// Returns the factor within which the ratio of two predictions holds, for eight pairs of real runs in ten. Errors that
/// the two share cancel.
double doubt_of_ratio(const StepRange& one, const StepRange& other);

}  // namespace steptime::sim
