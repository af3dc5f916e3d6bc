// What one algorithm does to the links when one group runs it, at any size.
#pragma once

#include <vector>

#include "sim/collectives/channels.hpp"
#include "sim/network/link_loads.hpp"

namespace steptime::sim {

/// What a collective puts on the links of one chassis, sorted. The links have the chassis's own numbers.
using ChassisLoad = std::vector<LinkLoad>;

/// One phase on one bundle of channels. Volumes count chunks.
struct FlowPattern {
  int phase = 0;
  Pace pace;
  /// The volume of the flow's heaviest connection.
  Count heaviest = 0;
};

struct Pattern {
  PlaneShares shares;
  /// The number of chunks in all channels together, so a chunk's size is the collective's size over this.
  Count chunks = 1;
  int phases = 1;
  /// The number of chunks that all the ranks together send.
  Count sent = 0;
  /// The steps of all connections together.
  Count sends = 0;
  /// The max steps of any connection. It is above 1 only in a ring.
  int steps = 1;
  /// The chunks in the widest step whose slices can be sent on as they arrive; zero if no step waits for another.
  int widest_forwarded = 0;
  bool has_ring = false;
  /// At the reference size, the time of the busiest link inside a fabric, summed over the phases.
  Duration fabric_time;
  std::vector<FlowPattern> flows;
  /// The distinct loads, of which the first is empty.
  std::vector<ChassisLoad> loads;
  /// The index in `loads` for each chassis of the group's footprint.
  std::vector<int> load_of_chassis;

  Duration time_alone(const Encoding& encoding) const;
};

class PatternMaker {
 public:
  /// Unless it `folds`, it routes every connection.
  PatternMaker(const topologies::Topology& topology, Duration step_launch, bool folds)
      : topology_(topology),
        step_launch_(step_launch),
        folds_(folds),
        loads_(topology),
        load_of_chassis_(topology.chassis_count()) {}

  Pattern make(const Channels& channels, const PlaneShares& shares, std::span<const topologies::ChassisId> footprint);

 private:
  const topologies::Topology& topology_;
  Duration step_launch_;
  bool folds_;
  // These two are working space.
  LinkLoads loads_;
  std::vector<int> load_of_chassis_;
};

}  // namespace steptime::sim
