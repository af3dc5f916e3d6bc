// Who the others wait for, and what fixing them would gain.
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
  /// The slowest straggler's own work time, over the usual time in its stage.
  double slowness = 1;
  std::optional<int> node;
  std::string link;
  /// The mean step time with all of these stragglers fixed. It is absent unless the step gets shorter.
  std::optional<Duration> repaired_step;
};

/// Fills in only `ranks` and `slowness`.
Stragglers find_slow_ranks(const Scenario& scenario, const Prediction& prediction);
/// Returns nothing if no rank or link stands out.
std::optional<Stragglers> find_stragglers(const Scenario& scenario, const Prediction& prediction,
                                          const Workers& workers = Workers::alone());

}  // namespace steptime::sim
