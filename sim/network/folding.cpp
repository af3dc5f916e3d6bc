#include <algorithm>
#include <map>
#include <tuple>

#include "core/numbering.hpp"
#include "sim/network/flow_graph.hpp"
#include "sim/network/partition.hpp"

namespace steptime::sim {
namespace {

/// Gives each item a vertex, coloured by its `key`, in colours that no earlier vertex has.
template <class Items, class Key>
void add_vertices(const Items& items, Key key, std::vector<int>& colours) {
  const int first_colour = length(colours);
  Numbering<decltype(key(items.front()))> numbers;
  for (const auto& item : items) colours.push_back(first_colour + numbers(key(item)));
}

}  // namespace

FlowGraph fold(const FlowGraph& graph, const std::vector<int>& roles) {
  std::vector<int> colours;
  add_vertices(
      graph.ranks.representatives, [&](Rank rank) { return roles[rank]; }, colours);
  const int first_group = length(colours);
  add_vertices(
      graph.groups, [](const auto& group) { return group.communicator; }, colours);
  const int first_flow = length(colours);
  add_vertices(
      graph.flows,
      [](const auto& flow) { return std::tuple(flow.method, flow.phase, flow.pace, flow.heaviest_share, flow.rivals); },
      colours);
  const int first_link = length(colours);
  add_vertices(
      graph.links, [](Bandwidth rate) { return rate; }, colours);

  std::vector<LabelledEdge> edges;
  for (int group = 0; group < length(graph.groups); ++group) {
    for (const Rank rank : graph.groups[group].members) edges.push_back({rank, first_group + group});
  }
  for (int flow = 0; flow < length(graph.flows); ++flow) {
    edges.push_back({first_flow + flow, first_group + graph.flows[flow].group});
    for (const LinkUse& use : graph.flows[flow].uses)
      edges.push_back({first_flow + flow, first_link + use.link, 0, use.weight});
  }
  colours = refine_colours(std::move(colours), edges);

  const auto classes_among = [&](int first, int count) {
    return partition_by(std::span(colours).subspan(first, count));
  };
  const Partition ranks = classes_among(0, graph.ranks.count());
  std::vector<int> class_of_rank = graph.ranks.class_of;
  for (int& own : class_of_rank) own = ranks.class_of[own];
  FlowGraph folded{.ranks = partition_by(class_of_rank)};
  const Partition groups = classes_among(first_group, length(graph.groups));
  const Partition flows = classes_among(first_flow, length(graph.flows));
  const Partition links = classes_among(first_link, length(graph.links));
  for (const int group : groups.representatives)
    folded.groups.push_back({graph.groups[group].communicator, ranks.classes_of(graph.groups[group].members)});
  for (const int link : links.representatives) folded.links.push_back(graph.links[link]);

  // A class of flows loads a class of links by the sum of its members' loads on one of those links.
  std::vector<std::map<int, Count>> weights(flows.count());
  for (int flow = 0; flow < length(graph.flows); ++flow) {
    for (const LinkUse& use : graph.flows[flow].uses) {
      const int link_class = links.class_of[use.link];
      if (links.representatives[link_class] == use.link) weights[flows.class_of[flow]][link_class] += use.weight;
    }
  }
  for (int flow_class = 0; flow_class < flows.count(); ++flow_class) {
    FlowGraph::Flow& flow = folded.flows.emplace_back(graph.flows[flows.representatives[flow_class]]);
    flow.group = groups.class_of[flow.group];
    flow.uses.clear();
    for (const auto& [link, weight] : weights[flow_class]) flow.uses.push_back({link, weight});
  }
  return folded;
}

}  // namespace steptime::sim
