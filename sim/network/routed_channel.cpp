#include "sim/network/routed_channel.hpp"

#include <utility>

#include <fmt/format.h>

#include "core/limits.hpp"
#include "core/unit_text.hpp"

namespace steptime::sim {
namespace {

int phase_of(const RoutedChannel::Hop& hop) { return hop.connection.phase; }

int count_connections(const Channel& channel) {
  int count = 0;
  std::vector<Connection> connections;
  for (Peer peer = 0; peer < channel.shape.peers(); ++peer) {
    connections.clear();
    channel.schedule.connections_from(peer, connections);
    count += length(connections);
    if (count > max_connections) {
      throw InputError(fmt::format("{} over {} has more connections than the limit of {}",
                                   operation_name(channel.shape.operation), counted(channel.shape.ranks(), "rank"),
                                   grouped_count(max_connections)));
    }
  }
  return count;
}

}  // namespace

RoutedChannel::RoutedChannel(const topologies::Topology& topology, Channel channel) : channel_(std::move(channel)) {
  hops_.reserve(count_connections(channel_));
  std::vector<Connection> connections;
  topologies::Route route;
  for (Peer peer = 0; peer < channel_.shape.peers(); ++peer) {
    connections.clear();
    channel_.schedule.connections_from(peer, connections);
    for (const Connection& connection : connections) {
      topology.find_route(channel_.endpoints[connection.from], channel_.endpoints[connection.to], route,
                          channel_.index);
      hops_.push_back({.connection = connection,
                       .cable_latency = route.latency,
                       .plane = route.plane,
                       .first_link = length(links_),
                       .link_count = length(route.links)});
      for (const topologies::LinkId link : route.links) links_.push_back(link);
    }
  }
  if (channel_.schedule.phases > 1) std::ranges::stable_sort(hops_, {}, phase_of);
  for (int phase = 0; phase < channel_.schedule.phases; ++phase) {
    const std::span<const Hop> hops = hops_in(phase);
    if (!hops.empty() && hops.front().connection.lag == 0)
      order_pipeline(std::span(hops_).subspan(hops.data() - hops_.data(), hops.size()));
  }
}

void RoutedChannel::order_pipeline(std::span<Hop> hops) const {
  struct Junction {
    int arrivals_left = 0;
    int first_waiting = -1;
  };
  std::vector<Junction> junctions(junction_of(channel_.shape.peers(), 0));
  for (const Hop& hop : hops) ++junctions[junction_of(hop.connection.to, hop.connection.stage)].arrivals_left;

  std::vector<Hop> ordered;
  ordered.reserve(hops.size());
  std::vector<int> next_waiting(hops.size());
  for (int index = 0; index < length(hops); ++index) {
    Junction& awaited = junctions[junction_of(hops[index].connection.from, hops[index].connection.awaited_stage)];
    if (awaited.arrivals_left == 0) {
      ordered.push_back(hops[index]);
    } else {
      next_waiting[index] = std::exchange(awaited.first_waiting, index);
    }
  }
  // Breadth first, so the last to arrive at a junction is the deepest.
  for (std::size_t next = 0; next < ordered.size(); ++next) {
    Junction& fed = junctions[junction_of(ordered[next].connection.to, ordered[next].connection.stage)];
    if (--fed.arrivals_left > 0) continue;
    for (int index = fed.first_waiting; index >= 0; index = next_waiting[index]) {
      hops[index].depth = ordered[next].depth + 1;
      ordered.push_back(hops[index]);
    }
  }
  ensure(ordered.size() == hops.size(), "a pipeline never waits for itself");
  std::ranges::copy(ordered, hops.begin());
}

std::span<const RoutedChannel::Hop> RoutedChannel::hops_in(int phase) const {
  return {std::ranges::lower_bound(hops_, phase, {}, phase_of), std::ranges::upper_bound(hops_, phase, {}, phase_of)};
}

}  // namespace steptime::sim
