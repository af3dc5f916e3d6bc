// Robust least squares, pulled towards zero. It finds the x that minimises
//
//   sum over residuals of loss(r(x)) + sum over unknowns of loss(x),     loss(z) = sqrt(1 + z^2) - 1
//
// with both in standard deviations. The loss is a square near zero and a line far from it (Charbonnier and others,
// 1997), so one outlier has a bounded pull, and enough data can overrule a prior that is far off. Each iteration is a
// Gauss-Newton step on reweighted residuals, with derivatives from differences.
#pragma once

#include <functional>
#include <vector>

namespace steptime::validate {

using Numbers = std::vector<double>;

struct Unknown {
  double min;
  double max;
  /// The difference over which derivatives are taken.
  double nudge;
};

/// Residuals that are worked out together.
struct ResidualBlock {
  /// The indices of the unknowns that these residuals may depend on.
  std::vector<int> unknowns;
  std::function<Numbers(const Numbers& x)> residuals;
};

struct FitProblem {
  std::vector<Unknown> unknowns;
  std::vector<ResidualBlock> blocks;
};

/// Moves only the unknowns that are `free`.
Numbers minimise(const FitProblem& problem, Numbers start, const std::vector<int>& free);

/// Returns `x` with one unknown set to the best of `values`. It finds a start where the loss is too jagged for slopes.
Numbers scan(const FitProblem& problem, Numbers x, int unknown, const Numbers& values);

/// Returns the unknowns that the residuals constrain at the minimum `x`. They are picked one at a time, best
/// constrained first, and each must add more information than the prior has, given those already picked. Any unknown
/// whose variance the whole fit narrows, or that the fit moves by over one standard deviation, is then added. So
/// unknowns that the data cannot tell apart share the correction only if they matter about equally.
std::vector<int> determined_unknowns(const FitProblem& problem, const Numbers& x, const std::vector<int>& free);

}  // namespace steptime::validate
