// How long one phase of a Schedule takes on one channel when no other collective is running, at any size.
//
// A connection's crowded time is its data's time on its busiest link, which the collective's other connections share.
// With x the size on the wire, k slices, and B the longest crowded time, the phase takes the longer of
//
//   B x + that connection's latency               the slowest connection sends without a pause
//   (steady + fill / k) x + the chain's latency   one slice passes along the longest chain of sends,
//                                                 and the rest follow
//
// In a ring the chain goes round as often as there are steps, and `steady` is the slowest step. In a pipeline the chain
// is the longest path, and `steady` is B. A connection is free once its last byte has left, so only a chain of sends
// pays latency more than once.
#pragma once

#include <span>

#include "sim/network/routed_channel.hpp"

namespace steptime::sim {

/// Times that grow with the size are kept for a collective of this size, as integers, so that equal paces compare
/// equal.
inline constexpr Bytes reference_size = gibibytes(1);

/// How one collective's data is put on the wire.
struct Encoding {
  topologies::Protocol protocol = topologies::Protocol::simple;
  /// The collective's size on the wire, including the protocol's flags.
  Bytes wire_size;
  int slices = 1;
  /// The share of Latency::growth that the collective pays. It rises from zero towards one with the size.
  double growth_share = 0;
};

struct Latency {
  /// The part that is the same under every protocol and at every size: the cables, and any launch of the step.
  Duration fixed;
  topologies::PerProtocol<Duration> handovers;
  Duration growth;

  static Latency of(const RoutedChannel::Hop& hop, const topologies::Topology& topology, Duration step_launch) {
    const topologies::Medium& medium = topology.medium(hop.plane);
    return {hop.cable_latency + step_launch, medium.handover, medium.handover_growth};
  }

  Duration total(const Encoding& encoding) const {
    return fixed + handovers[encoding.protocol] + growth.scaled(encoding.growth_share);
  }
  auto operator<=>(const Latency&) const = default;
};

struct Pace {
  Duration busiest;
  Duration steady;
  Duration fill;
  Latency last_hop;
  Latency chain;

  Duration time(const Encoding& encoding) const;
  auto operator<=>(const Pace&) const = default;
};

struct TimedHop {
  const Connection* connection;
  /// The connection's crowded time for all of its steps, at the reference size.
  Duration crowded;
  /// The crowded time if only connections at the same pipeline depth shared its links, as is so for the first slice.
  Duration at_its_depth;
  Latency latency;
};

/// `hops` are those of one phase: one ring, or a pipeline.
Pace pace_of(std::span<const TimedHop> hops, int peers);

}  // namespace steptime::sim
