// Who the others wait for, and what mending that would gain.
//
// A rank straggles if its own work takes 5% longer than is usual in its pipeline stage, and longer than chance explains
// over the simulated steps. A node straggles if its NIC is the busiest link, and that is for want of rate. Both are
// read from the simulated times. The gain comes from simulating the job again, with the faults of what was named taken
// away.
#pragma once

#include "sim/analysis/prediction.hpp"

namespace steptime::sim {

struct Stragglers {
  std::vector<Rank> ranks;
  /// How many times as long as is usual the slowest of them works.
  double slowness = 1;
  std::optional<int> node;
  std::string link;
  /// The mean step with all of these mended, where that is shorter.
  std::optional<Duration> repaired_step;
};

/// Only the ranks, and their slowness.
Stragglers find_slow_ranks(const Scenario& scenario, const Prediction& prediction);
/// Nothing if no rank or link stands out.
std::optional<Stragglers> find_stragglers(const Scenario& scenario, const Prediction& prediction);

}  // namespace steptime::sim
