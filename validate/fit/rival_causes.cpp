#include "validate/fit/rival_causes.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/statistics.hpp"

namespace steptime::validate {
namespace {

/// A relative gap between measured and predicted step time that is smaller than this needs no explanation.
constexpr double notable_gap = 0.03;
/// The bisection stops once its interval is this share of the initial one, on a logarithmic scale.
constexpr double precision = 0.04;

struct RivalCause {
  bool is_links;
  /// The max factor by which this hardware could plausibly be slower or faster.
  double furthest;
};

// The factor for links allows for only one NIC of eight being in use.
constexpr RivalCause gpus{false, 2};
constexpr RivalCause links{true, 8};

double time_with(const Measurement& step, const RivalCause& cause, double speed) {
  sim::Platform platform = step.platform();
  for (const sim::Constant& constant : sim::calibrated_constants()) {
    const std::optional<double> value = constant.open_value(platform);
    const bool is_of_cause = cause.is_links
                                 ? constant.family().shows_in_a_step && constant.family().part != sim::Part::gpu
                                 : constant.key() == sim::step_factor_key;
    if (!value || !is_of_cause) continue;
    constant.set(platform,
                 constant.bounded(constant.kind() == sim::Constant::Kind::factor ? *value / speed : *value * speed));
  }
  return estimate(step, platform).front();
}

/// Returns the speed, relative to the default, at which `cause` alone explains the measured step time, or nullopt if no
/// plausible speed does.
std::optional<double> speed_that_explains(const Measurement& step, double usual_time, const RivalCause& cause) {
  const double measured = step.points.front().value;
  const auto goes_far_enough = [&](double speed) {
    return (time_with(step, cause, speed) > measured) != (usual_time > measured);
  };
  const auto speed_at = [&](double factor) { return measured > usual_time ? 1 / factor : factor; };
  if (!goes_far_enough(speed_at(cause.furthest))) return std::nullopt;
  const auto [low, high] = bisect({1, cause.furthest}, std::pow(cause.furthest, precision), [&](double factor) {
    return goes_far_enough(speed_at(factor)) ? Side::above : Side::below;
  });
  return speed_at(std::sqrt(low * high));
}

}  // namespace

std::optional<std::string> find_rival_causes(const Fit& fit) {
  const auto is_step = [](const FittedMeasurement& fitted) { return fitted.measurement->subject == Subject::step; };
  const auto first = std::ranges::find_if(fit.measurements, is_step);
  if (first == fit.measurements.end()) return std::nullopt;
  const Measurement& step = *first->measurement;
  const auto tells_them_apart = [&](const FittedMeasurement& other) {
    return other.measurement->subject == Subject::collective ||
           (is_step(other) && other.measurement->platform().cluster.ranks() != step.platform().cluster.ranks());
  };
  const double usual_time = first->before.front();
  const double gap = step.points.front().value / usual_time - 1;
  if (std::abs(gap) < notable_gap || std::ranges::any_of(fit.measurements, tells_them_apart)) return std::nullopt;

  const std::optional<double> of_links = speed_that_explains(step, usual_time, links);
  const std::optional<double> of_gpus = of_links ? speed_that_explains(step, usual_time, gpus) : std::nullopt;
  if (!of_gpus) return std::nullopt;
  return fmt::format(
      "the step took {:.0f}% {} than predicted, which the network could explain as well as the GPUs: links at about "
      "{:.0f}% of their usual rate would, and so would GPUs at {:.0f}%. To tell which, add an nccl-tests log or a step "
      "on "
      "fewer GPUs",
      100 * std::abs(gap), gap > 0 ? "longer" : "less", 100 * *of_links, 100 * *of_gpus);
}

}  // namespace steptime::validate
