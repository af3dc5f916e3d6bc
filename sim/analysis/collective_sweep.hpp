// nccl-tests, simulated: one collective over all ranks, alone, at each of several sizes.
#pragma once

#include <vector>

#include "sim/engine/simulation.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime {

struct SweepPoint {
  Bytes size;
  Duration time;
  Algorithm algorithm;
  Protocol protocol;

  /// In bytes a second.
  double algorithm_bandwidth() const { return time > Duration() ? real(size.count()) / seconds(time) : 0; }
};

struct CollectiveSweep {
  Operation operation;
  int ranks;
  std::vector<SweepPoint> points;
  /// Of all the sizes together, run one after another.
  Traffic traffic;
  Duration total_time;

  /// What a ring's links would carry, whichever algorithm ran (nccl-tests, doc/PERFORMANCE.md).
  double bus_bandwidth(const SweepPoint& point) const;
};

CollectiveSweep sweep_collective(const Platform& platform, Operation operation, const std::vector<Bytes>& sizes,
                                 int most_links = 1);

}  // namespace steptime
