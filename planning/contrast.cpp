#include "planning/contrast.hpp"

#include <nlohmann/json.hpp>

#include "sim/scenario/layers.hpp"

namespace steptime {
namespace {

std::optional<int> clearly_less(const Contrast& contrast, const std::array<double, 2>& values) {
  // The same step has the same error.
  const auto is_of_job = [](const Contrast::Difference& difference) { return difference.key.starts_with("job."); };
  if (contrast.sides[0].fits() && std::ranges::all_of(contrast.differences(), is_of_job))
    return values[0] == values[1] ? std::nullopt : std::optional(values[0] < values[1] ? 0 : 1);
  for (const int index : {0, 1}) {
    const Forecast& side = contrast.sides.at(index);
    const Forecast& other = contrast.sides.at(1 - index);
    const double most = values.at(index) * (side.range.most / side.prediction.step_time);
    if (side.fits() &&
        (!other.fits() || most < values.at(1 - index) * (other.range.least / other.prediction.step_time)))
      return index;
  }
  return std::nullopt;
}

}  // namespace

std::array<double, 2> Contrast::times() const {
  const auto both = [&](auto holds) { return holds(sides[0]) && holds(sides[1]); };
  const bool by_run = both([](const Forecast& side) { return side.job && side.job->seconds; });
  const bool by_token = both([](const Forecast& side) { return side.scenario.training.counts_tokens; });
  const auto time = [&](const Forecast& side) {
    if (by_run) return side.job->seconds.value();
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
  if (!sides[0].job || !sides[0].job->cost || !sides[1].job || !sides[1].job->cost) return std::nullopt;
  return clearly_less(*this, {*sides[0].job->cost, *sides[1].job->cost});
}

double Contrast::break_even_ratio() const { return times()[0] * sides[0].gpus() / (times()[1] * sides[1].gpus()); }

}  // namespace steptime
