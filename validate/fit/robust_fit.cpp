#include "validate/fit/robust_fit.hpp"

#include <algorithm>
#include <cmath>

#include <Eigen/Cholesky>

#include "core/units.hpp"

namespace steptime::validate {
namespace {

constexpr int max_iterations = 40;
constexpr int max_step_halvings = 6;
/// The fit stops once a step lowers the loss by less than this, since such a gain is lost in the noise.
constexpr double min_improvement = 0.005;
/// A step may be at most this many nudges long, which keeps it where the derivatives hold.
constexpr double longest_stride = 70;

/// An unknown counts as determined if its variance falls below this share of the prior's. If only the sum of three
/// unknowns is known, each one's variance comes to two thirds.
constexpr double narrowed_variance = 0.75;

double loss(double deviations) { return std::hypot(1, deviations) - 1; }
double weight(double deviations) { return 1 / std::hypot(1, deviations); }

double total_loss(const FitProblem& problem, const Numbers& x) {
  double total = 0;
  for (const double value : x) total += loss(value);
  for (const ResidualBlock& block : problem.blocks) {
    for (const double residual : block.residuals(x)) total += loss(residual);
  }
  return total;
}

/// The Gauss-Newton curvature and the gradient of the residuals' loss, without the prior's terms.
struct Slopes {
  Eigen::MatrixXd curvature;
  Eigen::VectorXd gradient;
};

Slopes slopes_at(const FitProblem& problem, const Numbers& x, const std::vector<int>& free) {
  Slopes slopes{Eigen::MatrixXd::Zero(length(x), length(x)), Eigen::VectorXd::Zero(length(x))};
  for (const ResidualBlock& block : problem.blocks) {
    const Numbers residuals = block.residuals(x);
    std::vector<std::pair<int, Numbers>> derivatives;
    for (const int index : block.unknowns) {
      if (std::ranges::count(free, index) == 0) continue;
      // The nudge goes downwards, since a share may already be at its limit of one.
      Numbers nudged = x;
      const double nudge = problem.unknowns[index].nudge;
      nudged[index] -= nudge;
      Numbers& derivative = derivatives.emplace_back(index, block.residuals(nudged)).second;
      for (int row = 0; row < length(residuals); ++row) derivative[row] = (residuals[row] - derivative[row]) / nudge;
    }
    for (int row = 0; row < length(residuals); ++row) {
      for (const auto& [first, derivative] : derivatives) {
        const double weighted = weight(residuals[row]) * derivative[row];
        slopes.gradient(first) += weighted * residuals[row];
        for (const auto& [second, other] : derivatives) slopes.curvature(first, second) += weighted * other[row];
      }
    }
  }
  return slopes;
}

Eigen::VectorXd newton_step(const FitProblem& problem, const Numbers& x, const std::vector<int>& free) {
  auto [curvature, gradient] = slopes_at(problem, x, free);
  for (int index = 0; index < length(x); ++index) {
    gradient(index) += weight(x[index]) * x[index];
    const Unknown& unknown = problem.unknowns[index];
    const bool is_stopped = gradient(index) < 0 ? x[index] >= unknown.max : x[index] <= unknown.min;
    if (is_stopped || std::ranges::count(free, index) == 0) {
      curvature.row(index).setZero();
      curvature.col(index).setZero();
      gradient(index) = 0;
    }
    curvature(index, index) += weight(x[index]);
  }
  Eigen::VectorXd step = curvature.llt().solve(-gradient);
  for (int index = 0; index < length(x); ++index)
    step /= std::max(1.0, std::abs(step(index)) / (longest_stride * problem.unknowns[index].nudge));
  return step;
}

}  // namespace

Numbers scan(const FitProblem& problem, Numbers x, int unknown, const Numbers& values) {
  std::pair best{total_loss(problem, x), x[unknown]};
  for (const double value : values) {
    x[unknown] = value;
    best = std::min(best, {total_loss(problem, x), value});
  }
  x[unknown] = best.second;
  return x;
}

Numbers minimise(const FitProblem& problem, Numbers start, const std::vector<int>& free) {
  if (free.empty()) return start;
  Numbers x = std::move(start);
  double current = total_loss(problem, x);
  for (int iteration = 0; iteration < max_iterations; ++iteration) {
    Eigen::VectorXd step = newton_step(problem, x, free);
    double gain = 0;
    for (int halving = 0; halving < max_step_halvings && gain <= 0; ++halving, step /= 2) {
      Numbers next = x;
      for (const int index : free)
        next[index] = std::clamp(x[index] + step(index), problem.unknowns[index].min, problem.unknowns[index].max);
      gain = current - total_loss(problem, next);
      if (gain > 0) x = std::move(next);
    }
    if (gain < min_improvement) break;
    current -= gain;
  }
  return x;
}

std::vector<int> determined_unknowns(const FitProblem& problem, const Numbers& x, const std::vector<int>& free) {
  Eigen::MatrixXd information = slopes_at(problem, x, free).curvature;
  const Eigen::MatrixXd prior = Eigen::MatrixXd::Identity(length(x), length(x));
  const Eigen::VectorXd variances = (information + prior).llt().solve(prior).diagonal();

  std::vector<int> determined;
  // A pivoted Cholesky factorisation, in which the prior's information is one.
  for (Eigen::Index best = 0; !x.empty() && information.diagonal().maxCoeff(&best) > 1;) {
    determined.push_back(static_cast<int>(best));
    const Eigen::VectorXd column = information.col(best);
    information -= column * column.transpose() / (column(best) + 1);
    information.row(best).setZero();
    information.col(best).setZero();
  }
  for (int index = 0; index < length(x); ++index) {
    // A latency that the data has pushed to zero no longer has a slope, but its default is ruled out all the same.
    const bool is_told = variances(index) < narrowed_variance || std::abs(x[index]) > 1;
    if (is_told && std::ranges::count(determined, index) == 0) determined.push_back(index);
  }
  return determined;
}

}  // namespace steptime::validate
