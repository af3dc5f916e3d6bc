// The peer: the same ring all-reduces, written for SimGrid, with none of steptime's code.
#pragma once

#include <optional>
#include <vector>

namespace steptime::bench {

/// One GPU a host. Each round is 1 ms of compute and then an all-reduce of 25 MiB; a cable has 50 GB/s and 500 ns.
struct RingWorkload {
  int rounds = 100;
  /// By rank, its place among the leaves' ports.
  std::vector<int> slots;
  int hosts_per_leaf = 256;
  double oversubscription = 1;
  /// This rank's cable has a quarter of the rate.
  std::optional<int> slow_rank;
};

/// The simulated seconds. SimGrid runs once in a process.
double simulate_in_simgrid(const RingWorkload& workload);

}  // namespace steptime::bench
