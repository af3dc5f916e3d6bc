#include "sim/analysis/stragglers.hpp"

#include <algorithm>

#include "core/statistics.hpp"

namespace steptime::sim {
namespace {

constexpr double notable_excess = 0.05;
/// How many standard errors slower than usual a straggler must be. Among a million ranks, chance alone goes nearly this
/// far.
constexpr double beyond_chance = 6;
constexpr double notable_gain = 0.005;

void add_slow_ranks(const Simulation& simulation, const std::vector<Rank>& ranks, Stragglers& found) {
  const auto own_time = [&](Rank rank) { return simulation.steps.own_times[simulation.timeline.ranks.class_of[rank]]; };
  std::vector<double> means;
  std::vector<double> errors;
  for (const Rank rank : ranks) {
    means.push_back(own_time(rank).mean());
    errors.push_back(own_time(rank).standard_error());
  }
  const double usual = lower_median(means);
  const double limit = usual + std::max(notable_excess * usual, beyond_chance * lower_median(errors));
  if (usual == 0) return;
  for (const Rank rank : ranks) {
    // A rank that was unlucky once is no straggler.
    const Tally own = own_time(rank);
    if (own.mean() - 3 * own.standard_error() <= usual || own.mean() <= limit) continue;
    found.ranks.push_back(rank);
    found.slowness = std::max(found.slowness, own.mean() / usual);
  }
}

/// Removes the stragglers' faults from `platform`. Returns whether there was anything to fix.
bool repair(const Stragglers& found, Platform& platform) {
  const auto is_named = [&](Rank rank) { return std::ranges::binary_search(found.ranks, rank); };
  std::size_t changes = std::erase_if(platform.slow_ranks, [&](const auto& entry) { return is_named(entry.first); }) +
                        std::erase_if(platform.noise.sources,
                                      [&](const NoiseSource& source) { return source.rank && is_named(*source.rank); });
  if (!found.node) return changes > 0;
  for (topologies::Nic& nic : platform.cluster.nodes[*found.node].nics) {
    changes += nic.slowdown > 1 ? 1 : 0;
    nic.slowdown = 1;
  }
  return changes > 0;
}

}  // namespace

Stragglers find_slow_ranks(const Scenario& scenario, const Prediction& prediction) {
  Stragglers found;
  for (int stage = 0; stage < scenario.parallel.stages(); ++stage)
    add_slow_ranks(prediction.simulation, scenario.parallel.mesh.stage_ranks(stage), found);
  return found;
}

std::optional<Stragglers> find_stragglers(const Scenario& scenario, const Prediction& prediction,
                                          const Workers& workers) {
  const Simulation& simulation = prediction.simulation;
  Stragglers found = find_slow_ranks(scenario, prediction);
  if (const std::vector<LinkTraffic>& links = simulation.traffic.links; !links.empty() && links.front().node_of_nic) {
    const LinkTraffic& busiest = links.front();
    if (busiest.rate < simulation.traffic.fastest_nic.scaled(1 - notable_excess)) {
      found.node = busiest.node_of_nic;
      found.link = busiest.name;
    }
  }
  if (found.ranks.empty() && !found.node) return std::nullopt;

  Scenario repaired = scenario;
  if (repair(found, repaired.platform)) {
    const Duration step = predict(repaired, 1, workers.stage("simulating without stragglers")).mean_step_time();
    if (step < prediction.mean_step_time().scaled(1 - notable_gain)) found.repaired_step = step;
  }
  return found;
}

}  // namespace steptime::sim
