// What one algorithm does to the links when one group runs it, at any size.
#pragma once

#include <vector>

#include "sim/network/pace.hpp"

namespace steptime {

struct LinkLoad {
  LinkId link;
  Count volume;
};

/// One phase on one channel. Volumes count chunks.
struct FlowPattern {
  int phase = 0;
  Pace pace;
  /// The volume of its heaviest connection.
  Count heaviest = 0;
  std::vector<LinkLoad> loads;
};

struct Pattern {
  /// In all channels together, so a chunk is the collective's size over this.
  Count chunks = 1;
  int channels = 1;
  int phases = 1;
  /// By all the ranks together.
  Count sent = 0;
  std::vector<FlowPattern> flows;

  Duration time_alone(Bytes wire_size, Protocol protocol, int slices) const;
  /// Enough to hide a pipeline's filling behind its latency, and to keep each under `largest_slice`.
  int slices_for(Bytes size, Bytes largest_slice) const;
};

class PatternMaker {
 public:
  explicit PatternMaker(const Topology& topology) : topology_(topology), volumes_(topology.link_count()) {}

  Pattern make(const Channels& channels, Algorithm algorithm, Operation operation);

 private:
  FlowPattern measure_loads(std::span<const RoutedChannel::Hop* const> hops, const RoutedChannel& channel);
  Pace measure_pace(std::span<const RoutedChannel::Hop* const> hops, const RoutedChannel& channel, Count chunks) const;

  const Topology& topology_;
  /// By link; all zero between uses, so that a small group costs little in a large cluster.
  std::vector<Count> volumes_;
};

}  // namespace steptime
