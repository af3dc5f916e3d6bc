// How long one phase of a Schedule takes on one channel when no other collective is running, at any size.
//
// A connection's crowded time is its data's time on its busiest link, which the collective's other connections share.
// With x the size on the wire, k slices, and B the longest crowded time, the phase takes the longer of
//
//   B x + that connection's latency                the slowest connection sends without a pause
//   (steady + fill / k) x + path latency           the longest chain of sends, each waiting for the one before
//
// In a ring the chain goes round as often as there are steps, and `steady` sums one send's crowded time on each hop. In
// a pipeline `steady` is B, and `fill` is the first slice's uncrowded time on all hops of the longest path but one.
// A connection is free once its last byte has left, so only a chain of sends pays latency more than once.
#pragma once

#include <span>

#include "sim/network/routed_channel.hpp"

namespace steptime {

/// Times that grow with the size are kept for a collective of this size, as integers, so that equal paces compare
/// equal.
inline constexpr Bytes reference_size = gibibytes(1);

struct Pace {
  Duration busiest;
  Duration steady;
  Duration fill;
  PerProtocol<Duration> last_latency;
  PerProtocol<Duration> path_latency;

  Duration time(Bytes wire_size, Protocol protocol, int slices) const;
  auto operator<=>(const Pace&) const = default;
};

struct TimedHop {
  const RoutedChannel::Hop* hop;
  /// For all of its sends, at the reference size.
  Duration crowded;
  Duration uncrowded;
};

/// `hops` are those of one phase, in a Schedule of one slice.
Pace pace_of(const RoutedChannel& channel, std::span<const TimedHop> hops);

}  // namespace steptime
