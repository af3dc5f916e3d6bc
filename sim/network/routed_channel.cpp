#include "sim/network/routed_channel.hpp"

#include <fmt/format.h>

#include "core/unit_text.hpp"

namespace steptime {
namespace {

/// Enough for an all-to-all of 2,048 ranks.
constexpr int most_connections = 5'000'000;

int phase_of(const RoutedChannel::Hop& hop) { return hop.connection.phase; }

}  // namespace

RoutedChannel::RoutedChannel(const Topology& topology, Channel channel) : channel_(std::move(channel)) {
  hops_.reserve(channel_.endpoints.size());
  std::vector<Connection> connections;
  Route route;
  for (Peer peer = 0; peer < channel_.shape.peers(); ++peer) {
    connections.clear();
    channel_.schedule.connections_from(peer, connections);
    if (length(hops_) + length(connections) > most_connections) {
      throw InputError(fmt::format("{} over {} has more connections than the limit of {}",
                                   operations.name(channel_.shape.operation), counted(channel_.shape.ranks(), "rank"),
                                   grouped_count(most_connections)));
    }
    for (const Connection& connection : connections) {
      topology.find_route(channel_.endpoints[connection.from], channel_.endpoints[connection.to], route,
                          channel_.index);
      hops_.push_back({connection, route.latency, route.plane, length(links_), length(route.links)});
      for (const LinkId link : route.links) links_.push_back(link);
    }
  }
  if (channel_.schedule.phases > 1) std::ranges::stable_sort(hops_, {}, phase_of);
}

std::span<const RoutedChannel::Hop> RoutedChannel::hops_in(int phase) const {
  return {std::ranges::lower_bound(hops_, phase, {}, phase_of), std::ranges::upper_bound(hops_, phase, {}, phase_of)};
}

}  // namespace steptime
