#include "sim/network/flow_graph.hpp"

#include <algorithm>
#include <map>

namespace steptime::sim {
namespace {

constexpr int unused = -1;
constexpr int several = -2;

struct FlowSource {
  const FlowPattern* flow;
  const PlaneShares* shares;
};

/// Adds the links that groups share, given each flow's pattern.
void add_shared_links(const topologies::Topology& topology, const std::vector<FlowSource>& sources, FlowGraph& graph) {
  std::vector<int> group_on_link(topology.link_count(), unused);
  for (int flow = 0; flow < length(sources); ++flow) {
    for (const LinkLoad& load : sources[flow].flow->loads) {
      int& group = group_on_link[load.link];
      group = group == unused || group == graph.flows[flow].group ? graph.flows[flow].group : several;
    }
  }

  using Users = std::vector<std::pair<int, Count>>;
  std::vector<Users> users_of_link(topology.link_count());
  for (int flow = 0; flow < length(sources); ++flow) {
    for (const LinkLoad& load : sources[flow].flow->loads) {
      const topologies::Cable& cable = topology.cable(load.link);
      if (group_on_link[load.link] != several || !cable.can_limit) continue;
      const double connections = real(load.volume) / real(sources[flow].flow->heaviest);
      const auto weight = static_cast<Count>(unit_weight * connections / (*sources[flow].shares)[cable.plane]);
      users_of_link[load.link].emplace_back(flow, std::max<Count>(1, weight));
    }
  }

  std::map<Users, int> kept;
  for (topologies::LinkId link = 0; link < topology.link_count(); ++link) {
    if (users_of_link[link].empty()) continue;
    const Bandwidth rate = topology.cable(link).rate;
    const auto [entry, is_new] = kept.try_emplace(std::move(users_of_link[link]), length(graph.links));
    if (is_new) {
      graph.links.push_back(rate);
      for (const auto& [flow, weight] : entry->first) graph.flows[flow].uses.push_back({entry->second, weight});
    }
    graph.links[entry->second] = std::min(graph.links[entry->second], rate);
  }
}

}  // namespace

FlowGraph build_flow_graph(CollectiveTuner& tuner) {
  FlowGraph graph{.ranks = singletons(tuner.topology().cluster().ranks())};
  const std::vector<Method> methods = tuner.methods();
  std::vector<FlowSource> sources;
  for (int communicator = 0; communicator < length(tuner.communicators()); ++communicator) {
    const auto own_methods = std::equal_range(
        methods.begin(), methods.end(), Method{communicator},
        [](const Method& left, const Method& right) { return left.communicator < right.communicator; });
    for (int group = 0; group < tuner.group_count(communicator) && own_methods.first != own_methods.second; ++group) {
      for (const Method& method : std::span(own_methods.first, own_methods.second)) {
        const Pattern& pattern = tuner.pattern(method, group);
        for (const FlowPattern& flow : pattern.flows) {
          graph.flows.push_back({.group = length(graph.groups),
                                 .method = method,
                                 .phase = flow.phase,
                                 .pace = flow.pace,
                                 .heaviest_share = real(flow.heaviest) / real(pattern.chunks)});
          sources.push_back({&flow, &pattern.shares});
        }
      }
      graph.groups.push_back({communicator, tuner.communicators()[communicator].members(group)});
    }
  }
  if (graph.groups.size() > 1) add_shared_links(tuner.topology(), sources, graph);
  return graph;
}

}  // namespace steptime::sim
