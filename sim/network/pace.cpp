#include "sim/network/pace.hpp"

#include <algorithm>

namespace steptime::sim {
namespace {

template <class Combine>
Latency combined(Latency left, const Latency& right, Combine combine) {
  left.fixed = combine(left.fixed, right.fixed);
  left.growth = combine(left.growth, right.growth);
  for (const topologies::Protocol protocol : topologies::all_protocols) {
    left.handovers[protocol] = combine(left.handovers[protocol], right.handovers[protocol]);
  }
  return left;
}

Duration longer(Duration left, Duration right) { return std::max(left, right); }
Duration shorter(Duration left, Duration right) { return std::min(left, right); }

/// The longest chain is whole laps, less the quickest hops where it stops short.
void time_ring(std::span<const TimedHop> hops, Pace& pace) {
  WideCount lap_transfer = 0;
  Duration quickest_transfer = pace.busiest;
  Latency lap;
  Latency quickest = hops.front().latency;
  for (const TimedHop& hop : hops) {
    lap_transfer += hop.crowded.count();
    quickest_transfer = std::min(quickest_transfer, hop.crowded);
    lap = combined(lap, hop.latency, std::plus());
    quickest = combined(quickest, hop.latency, shorter);
  }
  const Count steps = hops.front().connection->steps;
  const Count laps = divide_up(steps, length(hops));
  const Count missed = laps * length(hops) - steps;
  pace.chain = combined(lap, quickest, [&](Duration all, Duration one) { return all * laps - one * missed; });
  pace.steady = pace.busiest / steps;
  pace.fill =
      Duration(static_cast<Count>((lap_transfer * laps - WideCount{quickest_transfer.count()} * missed) / steps)) -
      pace.steady;
}

void time_pipeline(std::span<const TimedHop> hops, int peers, Pace& pace) {
  struct Path {
    Duration transfer;
    Latency latency;
  };
  std::vector<Path> longest_to(junction_of(peers, 0));
  Duration longest;
  for (const TimedHop& hop : hops) {
    const Path& before = longest_to[junction_of(hop.connection->from, hop.connection->awaited_stage)];
    Path& after = longest_to[junction_of(hop.connection->to, hop.connection->stage)];
    after.transfer = std::max(after.transfer, before.transfer + hop.at_its_depth);
    after.latency = combined(after.latency, combined(before.latency, hop.latency, std::plus()), longer);
    longest = std::max(longest, after.transfer);
    pace.chain = combined(pace.chain, after.latency, longer);
  }
  pace.steady = pace.busiest;
  pace.fill = std::max(Duration(), longest - pace.busiest);
}

}  // namespace

Duration Pace::time(const Encoding& encoding) const {
  const double scale = encoding.wire_size / reference_size;
  return std::max(busiest.scaled(scale) + last_hop.total(encoding),
                  steady.scaled(scale) + fill.scaled(scale / encoding.slices) + chain.total(encoding));
}

Pace pace_of(std::span<const TimedHop> hops, int peers) {
  Pace pace{.busiest = std::ranges::max_element(hops, {}, &TimedHop::crowded)->crowded};
  for (const TimedHop& hop : hops) {
    if (hop.crowded == pace.busiest) pace.last_hop = combined(pace.last_hop, hop.latency, longer);
  }
  if (hops.front().connection->lag > 0) {
    time_ring(hops, pace);
  } else {
    time_pipeline(hops, peers, pace);
  }
  return pace;
}

}  // namespace steptime::sim
