// The time of a collective on a regular group of ranks, for estimates that cannot afford to simulate a step.
//
// The network model times each shape of group once, at a few sizes. Other sizes are
// interpolated.
#pragma once

#include <map>
#include <mutex>

#include "sim/scenario/scenario.hpp"
#include "topologies/topology.hpp"

namespace steptime::planning {

/// The group of `ranks` ranks that begins at rank 0, whose members are `stride` apart.
struct GroupShape {
  int ranks = 1;
  int stride = 1;

  auto operator<=>(const GroupShape&) const = default;
};

/// Some communication. Both times are in seconds.
struct Transfer {
  double time = 0;
  /// What the communication adds to compute that runs beside it.
  double interference = 0;

  Transfer operator+(const Transfer& other) const { return {time + other.time, interference + other.interference}; }
  Transfer operator*(double factor) const { return {time * factor, interference * factor}; }
  /// Returns the time of this communication and of `compute` seconds beside it.
  double beside(double compute) const { return std::max(time, compute + std::min(interference, compute)); }
};

class CollectiveCurve {
 public:
  static constexpr std::array<double, 6> sizes{0x1p12, 0x1p18, 0x1p21, 0x1p24, 0x1p27, 0x1p31};

  Transfer at(double bytes) const;

  std::array<double, sizes.size()> times{};
  double slowdown = 0;
};

/// Any number of threads may use one object.
class CollectiveTimes {
 public:
  /// Keeps a reference to `platform`.
  explicit CollectiveTimes(const sim::Platform& platform) : platform_(platform), topology_(platform.cluster) {}

  const CollectiveCurve& curve(Operation operation, GroupShape group) const;

 private:
  const sim::Platform& platform_;
  topologies::Topology topology_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<Operation, GroupShape>, CollectiveCurve> curves_;
};

}  // namespace steptime::planning
