// nccl-tests, simulated: one collective over all ranks, alone, at each of several sizes.
#pragma once

#include <vector>

#include "sim/analysis/calibration_coverage.hpp"
#include "sim/engine/simulation.hpp"

namespace steptime::sim {

struct SweepPoint {
  Bytes size;
  Duration time;
  Algorithm algorithm;
  topologies::Protocol protocol;

  /// Returns nccl-tests' algbw, in bytes per second.
  double algorithm_bandwidth() const { return time > Duration() ? real(size.count()) / seconds(time) : 0; }
};

struct CollectiveSweep {
  Operation operation;
  int ranks;
  std::vector<SweepPoint> points;
  /// The traffic and the time of all the sizes together, run one after another.
  Traffic traffic;
  Duration total_time;
  CalibrationCoverage calibration;

  double bus_bandwidth(const SweepPoint& point) const {
    return point.algorithm_bandwidth() * bus_factor(operation, ranks);
  }
};

CollectiveSweep sweep_collective(const Platform& platform, Operation operation, const std::vector<Bytes>& sizes,
                                 int max_links = 1, const Progress& progress = {});

/// Returns only the times, as each CollectivePlan estimates them. That is quicker than simulating, and nearly the same.
std::vector<Duration> times_alone(const Platform& platform, Operation operation, const std::vector<Bytes>& sizes);

}  // namespace steptime::sim
