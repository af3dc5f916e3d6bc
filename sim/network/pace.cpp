#include "sim/network/pace.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace steptime {
namespace {

/// The longest chain of `steps` sends round one ring: whole laps, less the quickest hops where it stops short.
class RingChain {
 public:
  void add(Duration hop) {
    lap_ += hop.count();
    quickest_ = std::min(quickest_, hop.count());
    ++hops_;
  }

  double longest(Count steps) const {
    const Count laps = divide_up(steps, hops_);
    return static_cast<double>(lap_ * laps - WideCount{quickest_} * (laps * hops_ - steps));
  }

 private:
  WideCount lap_ = 0;
  Count quickest_ = std::numeric_limits<Count>::max();
  Count hops_ = 0;
};

void time_rings(const RoutedChannel& channel, std::span<const TimedHop> hops, Pace& pace) {
  std::vector<const TimedHop*> unvisited(channel.channel().shape.peers());
  for (const TimedHop& hop : hops) unvisited[hop.hop->connection.from] = &hop;
  for (const TimedHop& start : hops) {
    if (unvisited[start.hop->connection.from] == nullptr) continue;
    RingChain transfer;
    PerProtocol<RingChain> latency;
    for (const TimedHop* hop = &start; hop != nullptr; hop = unvisited[hop->hop->connection.to]) {
      unvisited[hop->hop->connection.from] = nullptr;
      transfer.add(hop->crowded);
      for (const Protocol protocol : all_protocols) latency[protocol].add(channel.latency(*hop->hop, protocol));
    }
    const Count steps = start.hop->connection.sends;
    pace.steady = std::max(pace.steady, Duration(round_to_count(transfer.longest(steps) / real(steps))));
    for (const Protocol protocol : all_protocols) {
      pace.path_latency[protocol] =
          std::max(pace.path_latency[protocol], Duration(round_to_count(latency[protocol].longest(steps))));
    }
  }
}

/// Where the connections of one stage arrive at one peer, and the longest path that ends there.
struct Junction {
  int arrivals_left = 0;
  int first_waiting = -1;
  Duration transfer;
  Duration slowest_hop;
  PerProtocol<Duration> latency;
};

void time_pipeline(const RoutedChannel& channel, std::span<const TimedHop> hops, Pace& pace) {
  std::vector<Junction> junctions(static_cast<std::size_t>(channel.channel().shape.peers()) * most_stages);
  const Junction source;
  const auto junction = [&](Peer peer, int stage) -> Junction& { return junctions[peer * most_stages + stage]; };
  for (const TimedHop& hop : hops) ++junction(hop.hop->connection.to, hop.hop->connection.stage).arrivals_left;

  std::vector<int> ready;
  std::vector<int> next_waiting(hops.size());
  for (int index = 0; index < length(hops); ++index) {
    const Connection& connection = hops[index].hop->connection;
    if (connection.awaited_stage == no_stage ||
        junction(connection.from, connection.awaited_stage).arrivals_left == 0) {
      ready.push_back(index);
    } else {
      next_waiting[index] = std::exchange(junction(connection.from, connection.awaited_stage).first_waiting, index);
    }
  }
  while (!ready.empty()) {
    const TimedHop& hop = hops[ready.back()];
    ready.pop_back();
    const Connection& connection = hop.hop->connection;
    const Junction& before =
        connection.awaited_stage == no_stage ? source : junction(connection.from, connection.awaited_stage);
    Junction& after = junction(connection.to, connection.stage);
    if (before.transfer + hop.uncrowded > after.transfer) {
      after.transfer = before.transfer + hop.uncrowded;
      after.slowest_hop = std::max(before.slowest_hop, hop.uncrowded);
    }
    pace.fill = std::max(pace.fill, after.transfer - after.slowest_hop);
    for (const Protocol protocol : all_protocols) {
      after.latency[protocol] =
          std::max(after.latency[protocol], before.latency[protocol] + channel.latency(*hop.hop, protocol));
      pace.path_latency[protocol] = std::max(pace.path_latency[protocol], after.latency[protocol]);
    }
    if (--after.arrivals_left > 0) continue;
    for (int index = after.first_waiting; index >= 0; index = next_waiting[index]) ready.push_back(index);
  }
  pace.steady = pace.busiest;
}

}  // namespace

Duration Pace::time(Bytes wire_size, Protocol protocol, int slices) const {
  const double scale = wire_size / reference_size;
  return std::max(busiest.scaled(scale) + last_latency[protocol],
                  steady.scaled(scale) + fill.scaled(scale / slices) + path_latency[protocol]);
}

Pace pace_of(const RoutedChannel& channel, std::span<const TimedHop> hops) {
  Pace pace;
  for (const TimedHop& hop : hops) pace.busiest = std::max(pace.busiest, hop.crowded);
  for (const TimedHop& hop : hops) {
    if (hop.crowded != pace.busiest) continue;
    for (const Protocol protocol : all_protocols) {
      pace.last_latency[protocol] = std::max(pace.last_latency[protocol], channel.latency(*hop.hop, protocol));
    }
  }
  const bool is_ring = hops.front().hop->connection.lag > 0;
  (is_ring ? time_rings : time_pipeline)(channel, hops, pace);
  return pace;
}

}  // namespace steptime
