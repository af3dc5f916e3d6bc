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

#include "sim/collectives/schedule.hpp"
#include "topologies/topology.hpp"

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

  static Latency of(const topologies::Route& route, const topologies::Topology& topology, Duration step_launch) {
    const topologies::Medium& medium = topology.medium(route.plane);
    return {route.latency + step_launch, medium.handover, medium.handover_growth};
  }

  /// Applies `combine` to each part and its counterpart in `other`.
  template <class Combine>
  void merge(const Latency& other, Combine combine) {
    fixed = combine(fixed, other.fixed);
    growth = combine(growth, other.growth);
    for (const topologies::Protocol protocol : topologies::all_protocols)
      handovers[protocol] = combine(handovers[protocol], other.handovers[protocol]);
  }
  void raise_to(const Latency& other) {
    merge(other, [](Duration left, Duration right) { return std::max(left, right); });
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
  /// Makes this at least as slow as `other`, at any size.
  void raise_to(const Pace& other);
  auto operator<=>(const Pace&) const = default;
};

/// What one slice pays along a chain of sends. Of several chains, each part's longest is kept.
struct Chain {
  /// The crowded times if only connections that send in the same turn shared a link, as is so for the first slice.
  Duration transfer;
  Latency latency;

  /// Allows for the chain that is `before` and then `after`.
  void raise_to(const Chain& before, const Chain& after) {
    transfer = std::max(transfer, before.transfer + after.transfer);
    Latency sum = before.latency;
    sum.merge(after.latency, std::plus());
    latency.raise_to(sum);
  }
};

/// One connection, or a part of its route, at the reference size.
struct TimedHop {
  /// The crowded time for all of its steps.
  Duration crowded;
  Chain own;

  /// Continues the route by `part`.
  void extend(const TimedHop& part) {
    crowded = std::max(crowded, part.crowded);
    own.transfer = std::max(own.transfer, part.own.transfer);
    own.latency.fixed += part.own.latency.fixed;
  }
};

/// Works out a Pace from the connections of one phase.
class PaceMeter {
 public:
  /// `ring_steps` is zero for a pipeline.
  explicit PaceMeter(int ring_steps) : ring_steps_(ring_steps) {}

  void add(const TimedHop& hop, Count copies = 1);
  /// A ring needs no `longest` chain, since its own follows from its connections.
  Pace pace(const Chain& longest) const;

 private:
  int ring_steps_;
  Count hops_ = 0;
  Duration busiest_;
  Latency last_hop_;
  WideCount lap_transfer_ = 0;
  Duration quickest_transfer_;
  Latency lap_;
  Latency quickest_;
};

}  // namespace steptime::sim
