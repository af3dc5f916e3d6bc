// Who waits for whom in a job that has hung.
#pragma once

#include "sim/analysis/lockstep.hpp"

namespace steptime::sim {

struct WaitGraph {
  std::vector<Waiters> waiting;
  // Following the waits from any rank leads to a rank in one of the next two lists.
  /// Ranks that are waited for, and wait for nobody.
  std::vector<Rank> absent;
  /// Ranks that are waited for, and wait only for each other.
  std::vector<Rank> in_rings;
};

WaitGraph build_wait_graph(const CallLog& log);

}  // namespace steptime::sim
