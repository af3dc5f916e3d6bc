#include "sim/network/message_layout.hpp"

#include <array>
#include <limits>

#include "sim/network/skeleton.hpp"

namespace steptime::sim {
namespace {

class LayoutMaker {
 public:
  explicit LayoutMaker(const CollectiveTuner& tuner)
      : tuner_(tuner), topology_(tuner.topology()), users_(topology_.link_count()) {}

  MessageLayouts make(SharedLinks& links) && {
    for (const Method& method : tuner_.methods()) {
      for (int group = 0; group < tuner_.group_count(method.communicator); ++group) add_group(method, group);
    }
    // Only now is it known which links have a single user.
    auto route = routes_.begin();
    for (auto& [key, layout] : layouts_) {
      const PlaneShares shares = tuner_.shares(key.first);
      for (MessageLayout::Line& line : layout.lines) attach(line, *route++, shares, links);
    }
    return std::move(layouts_);
  }

 private:
  /// Lines of different Methods between the same two ends of one communicator never run at once.
  struct LinkUser {
    std::array<int, 3> ends{};
    const MessageLayout* layout = nullptr;
    bool is_shared = false;
    int shared_link = MessageLayout::none;
  };

  void add_group(const Method& method, int group) {
    MessageLayout& layout = layouts_[{method, group}];
    layout.stations_of_member.resize(tuner_.communicators()[method.communicator].size());
    const Channels channels = tuner_.channels(method, group);
    for (int index = 0; index < channels.count(); ++index) {
      const Channel channel = channels.channel(index);
      layout.chunks = Count{channel.schedule.chunks} * channels.count();
      layout.phases = channel.schedule.phases;
      const int first_station = length(layout.stations);
      for (Peer peer = 0; peer < length(channel.endpoints); ++peer) {
        const int member = peer < channel.shape.ranks() ? channel.members[peer] : MessageLayout::none;
        if (member != MessageLayout::none) layout.stations_of_member[member].push_back(length(layout.stations));
        layout.stations.push_back({member});
      }
      add_lines(channel, first_station, method.communicator, layout);
    }
  }

  void add_lines(const Channel& channel, int first_station, int communicator, MessageLayout& layout) {
    std::vector<Connection> connections;
    for (Peer peer = 0; peer < channel.shape.peers(); ++peer) {
      channel.schedule.connections_from(peer, connections);
      check_connections(length(connections), channel.shape);
    }
    std::map<std::array<int, 3>, int> junctions;
    for (const Connection& connection : connections) {
      if (junctions.try_emplace({connection.to, connection.phase, connection.stage}, length(layout.junctions)).second) {
        layout.junctions.emplace_back();
      }
    }
    const std::vector<topologies::Endpoint>& endpoints = channel.endpoints;
    topologies::Route route;
    for (const Connection& connection : connections) {
      topology_.find_route(endpoints[connection.from], endpoints[connection.to], route, channel.index);
      const int index = length(layout.lines);
      const auto awaited = junctions.find({connection.from, connection.phase, connection.awaited_stage});
      const MessageLayout::Line& line = layout.lines.emplace_back(
          MessageLayout::Line{.connection = connection,
                              .sender = first_station + connection.from,
                              .receiver = first_station + connection.to,
                              .awaited = awaited == junctions.end() ? MessageLayout::none : awaited->second,
                              .fed = junctions.at({connection.to, connection.phase, connection.stage}),
                              .latency = Latency::of(route, topology_, tuner_.settings().costs.step_launch)});
      if (line.awaited != MessageLayout::none) layout.junctions[line.awaited].waiting.push_back(index);
      layout.junctions[line.fed].feeding.push_back(index);
      layout.stations[line.sender].outgoing.push_back(index);
      layout.stations[line.receiver].incoming.push_back(index);

      const std::array ends{communicator, endpoints[connection.from].device, endpoints[connection.to].device};
      routes_.push_back(route.links);
      for (const topologies::LinkId link : routes_.back()) {
        LinkUser& user = users_[link];
        user = {ends, &layout,
                user.is_shared || (user.layout != nullptr && (user.layout == &layout || user.ends != ends))};
      }
    }
  }

  void attach(MessageLayout::Line& line, const std::vector<topologies::LinkId>& route, const PlaneShares& shares,
              SharedLinks& links) {
    line.cap = Bandwidth(std::numeric_limits<Count>::max());
    std::vector<LinkUse> uses;
    for (const topologies::LinkId link : route) {
      const topologies::Cable& cable = topology_.cable(link);
      if (!cable.can_limit) continue;
      line.cap = std::min(line.cap, std::max(Bandwidth(1), cable.rate.scaled(shares[cable.plane])));
      LinkUser& user = users_[link];
      if (!user.is_shared) continue;
      if (user.shared_link == MessageLayout::none) user.shared_link = links.add_link(cable.rate);
      uses.push_back({user.shared_link, round_to_count(unit_weight / shares[cable.plane])});
    }
    if (!uses.empty()) line.flow = links.add_flow(uses);
  }

  const CollectiveTuner& tuner_;
  const topologies::Topology& topology_;
  MessageLayouts layouts_;
  /// Who uses each link, indexed by LinkId.
  std::vector<LinkUser> users_;
  /// The route of each line, through all the layouts in order.
  std::vector<std::vector<topologies::LinkId>> routes_;
};

}  // namespace

MessageLayouts lay_out_messages(const CollectiveTuner& tuner, SharedLinks& links) {
  return LayoutMaker(tuner).make(links);
}

}  // namespace steptime::sim
