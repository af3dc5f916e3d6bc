#include "sim/network/routed_channel.hpp"

namespace steptime {

RoutedChannel::RoutedChannel(const Topology& topology, Algorithm algorithm, Channel channel)
    : topology_(topology), channel_(std::move(channel)), schedule_(make_schedule(algorithm, channel_.shape)) {
  hops_.reserve(channel_.endpoints.size());
  std::vector<Connection> connections;
  Route route;
  for (Peer peer = 0; peer < channel_.shape.peers(); ++peer) {
    connections.clear();
    schedule_.connections_from(peer, connections);
    for (const Connection& connection : connections) {
      topology.find_route(channel_.endpoints[connection.from], channel_.endpoints[connection.to], route);
      hops_.push_back({connection, route.latency, route.plane, length(links_), length(route.links)});
      links_.insert(links_.end(), route.links.begin(), route.links.end());
    }
  }
}

}  // namespace steptime
