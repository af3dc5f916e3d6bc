// What one algorithm does to the links when one group runs it, at any size.
#pragma once

#include <vector>

#include "sim/network/pace.hpp"

namespace steptime::sim {

struct LinkLoad {
  topologies::LinkId link = 0;
  /// A bit for each depth, mod 32, of the connections on the link.
  std::uint32_t depths = 0;
  Count volume = 0;
};

/// One phase on one channel. Volumes count chunks.
struct FlowPattern {
  int phase = 0;
  Pace pace;
  /// The volume of the flow's heaviest connection.
  Count heaviest = 0;
  std::vector<LinkLoad> loads;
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

  Duration time_alone(const Encoding& encoding) const;
};

class PatternMaker {
 public:
  PatternMaker(const topologies::Topology& topology, Duration step_launch)
      : topology_(topology), step_launch_(step_launch), totals_(topology.link_count()) {}

  Pattern make(const Channels& channels, const PlaneShares& shares);

 private:
  using Hops = std::span<const RoutedChannel::Hop>;

  FlowPattern measure_loads(Hops hops, const RoutedChannel& channel);

  Pace measure_pace(Hops hops, const RoutedChannel& channel, const Pattern& pattern, Duration& fabric_time) const;

  const topologies::Topology& topology_;
  Duration step_launch_;
  /// Scratch loads, indexed by link. They are all zero between uses, so a small group costs little in a large cluster.
  std::vector<LinkLoad> totals_;
};

}  // namespace steptime::sim
