#include "planning/search/contrast.hpp"

#include <nlohmann/json.hpp>

#include "sim/scenario/scenario.hpp"

namespace steptime::planning {
namespace {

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
    if (values.at(index) * sim::doubt_of_ratio(side.range, other.range) < values.at(1 - index)) return index;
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
           (by_token ? real(side.scenario.training.workload.tokens_per_sample()) : 1);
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
      !sides[1].time_to_train->cost || !shares_currency())
    return std::nullopt;
  return clearly_less(*this, {*sides[0].time_to_train->cost, *sides[1].time_to_train->cost});
}

bool Contrast::shares_currency() const {
  const auto& [first, second] = sides;
  return !first.scenario.training_run || !second.scenario.training_run ||
         first.scenario.training_run->currency == second.scenario.training_run->currency;
}

double Contrast::break_even_ratio() const { return times()[0] * sides[0].gpus() / (times()[1] * sides[1].gpus()); }

}  // namespace steptime::planning
