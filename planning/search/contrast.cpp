#include "planning/search/contrast.hpp"

#include <nlohmann/json.hpp>

#include "sim/scenario/scenario.hpp"

namespace steptime::planning {
namespace {

/// The same model in the same framework on the same GPUs runs the same kernels, whose errors are then shared.
bool share_errors(const Result& one, const Result& other) {
  const auto stack = [](const Result& side) {
    const topologies::Cluster& cluster = side.scenario.platform.cluster;
    return std::tuple(side.prediction.parameters, side.scenario.parallel.framework.name, cluster.gpu().name,
                      cluster.gpu_kinds.size());
  };
  return stack(one) == stack(other);
}

/// Returns the min amount by which `other` exceeds `side`, if each difference between the parts of their steps errs as
/// far as the range allows, and in `other`'s favour. The parts are scaled to add up to the two values.
double min_lead(const Result& side, double value, const Result& other, double other_value) {
  const auto parts = side.prediction.breakdown.parts();
  const auto others = other.prediction.breakdown.parts();
  const Duration step = side.prediction.step_time;
  double lead = 0;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const double gap =
        other_value * (others[index].second / other.prediction.step_time) - value * (parts[index].second / step);
    lead += gap * ((gap > 0 ? side.range.min : side.range.max) / step);
  }
  return lead;
}

std::optional<int> clearly_less(const Contrast& contrast, const std::array<double, 2>& values) {
  // Scenarios that differ only in `job` run the same step, so their errors cancel.
  const auto is_of_job = [](const Contrast::Difference& difference) { return difference.key.starts_with("job."); };
  if (contrast.sides[0].fits() && std::ranges::all_of(contrast.differences(), is_of_job))
    return values[0] == values[1] ? std::nullopt : std::optional(values[0] < values[1] ? 0 : 1);
  for (const int index : {0, 1}) {
    const Result& side = contrast.sides.at(index);
    const Result& other = contrast.sides.at(1 - index);
    if (!side.fits()) continue;
    if (!other.fits()) return index;
    const double value = values.at(index);
    const double other_value = values.at(1 - index);
    const bool ranges_are_apart = value * (side.range.max / side.prediction.step_time) <
                                  other_value * (other.range.min / other.prediction.step_time);
    if (ranges_are_apart ||
        (share_errors(side, other) && min_lead(side, value, other, other_value) > sim::indistinct_share * value))
      return index;
  }
  return std::nullopt;
}

}  // namespace

std::array<double, 2> Contrast::times() const {
  const auto both = [&](auto holds) { return holds(sides[0]) && holds(sides[1]); };
  const bool by_run = both([](const Result& side) { return side.time_to_train && side.time_to_train->seconds; });
  const bool by_token = both([](const Result& side) { return side.scenario.training.counts_tokens; });
  const auto time = [&](const Result& side) {
    if (by_run) return side.time_to_train->seconds.value();
    return seconds(side.step_time()) / real(side.prediction.global_batch) /
           (by_token ? real(side.scenario.training.workload.sequence_length) : 1);
  };
  return {time(sides[0]), time(sides[1])};
}

std::vector<Contrast::Difference> Contrast::differences() const {
  const std::array leaves{leaves_of(*sides[0].reading.resolved), leaves_of(*sides[1].reading.resolved)};
  Json all = leaves[0];
  all.update(leaves[1]);
  all.erase("description");
  std::vector<Difference> found;
  for (auto entry = all.begin(); entry != all.end(); ++entry) {
    const auto spelt = [&](const Json& own) {
      return own.contains(entry.key()) ? Value(own[entry.key()], {}).spelling() : "";
    };
    if (spelt(leaves[0]) != spelt(leaves[1])) found.push_back({entry.key(), {spelt(leaves[0]), spelt(leaves[1])}});
  }
  return found;
}

std::optional<int> Contrast::quicker() const { return clearly_less(*this, times()); }

std::optional<int> Contrast::cheaper() const {
  if (!sides[0].time_to_train || !sides[0].time_to_train->cost || !sides[1].time_to_train ||
      !sides[1].time_to_train->cost)
    return std::nullopt;
  return clearly_less(*this, {*sides[0].time_to_train->cost, *sides[1].time_to_train->cost});
}

double Contrast::break_even_ratio() const { return times()[0] * sides[0].gpus() / (times()[1] * sides[1].gpus()); }

}  // namespace steptime::planning
