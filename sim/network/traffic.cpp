#include "sim/network/traffic.hpp"

#include <algorithm>

namespace steptime::sim {
namespace {

struct Sizes {
  double payload = 0;
  double wire = 0;
};

std::optional<int> node_of_nic(const topologies::Topology& topology, topologies::LinkId link) {
  if (topology.cable(link).plane != topologies::Plane::network) return std::nullopt;
  for (const topologies::DeviceId end : {topology.ends(link).first, topology.ends(link).second}) {
    if (topology.device(end).kind == topologies::DeviceKind::nic) return topology.device(end).node;
  }
  return std::nullopt;
}

}  // namespace

Traffic measure_traffic(CollectiveTuner& tuner, const std::map<Collective, Count>& calls, int max_links) {
  std::map<Method, Sizes> totals;
  for (const auto& [collective, count] : calls) {
    const CollectivePlan& plan = tuner.plan(collective);
    totals[plan.method].payload += real(count) * real(collective.size.count());
    totals[plan.method].wire += real(count) * real(plan.encoding.wire_size.count());
  }

  const topologies::Topology& topology = tuner.topology();
  double sent = 0;
  std::vector<Sizes> on_link(topology.link_count());
  for (const auto& [method, total] : totals) {
    for (int group = 0; group < tuner.group_count(method.communicator); ++group) {
      const Pattern& pattern = tuner.pattern(method, group);
      const Sizes chunk{total.payload / real(pattern.chunks), total.wire / real(pattern.chunks)};
      sent += chunk.payload * real(pattern.sent);
      for (const FlowPattern& flow : pattern.flows) {
        for (const auto& [link, depths, volume] : flow.loads) {
          on_link[link].payload += chunk.payload * real(volume);
          on_link[link].wire += chunk.wire * real(volume) / pattern.shares[topology.cable(link).plane];
        }
      }
    }
  }

  // The times are negated, so that the busiest links sort first and ties go to the lowest link.
  std::vector<std::pair<Duration, topologies::LinkId>> order;
  for (topologies::LinkId link = 0; link < topology.link_count(); ++link) {
    const topologies::Cable& cable = topology.cable(link);
    if (on_link[link].payload > 0) {
      order.emplace_back(-from_seconds(on_link[link].wire / real(cable.rate.count())), link);
    }
  }
  Traffic traffic{Bytes(round_to_count(sent / topology.cluster().ranks())), length(order)};
  for (const auto& [negated, link] : order) {
    const Bandwidth rate = topology.cable(link).rate;
    if (rate > traffic.fastest_nic && node_of_nic(topology, link)) traffic.fastest_nic = rate;
  }
  const auto last = order.begin() + std::min(max_links, length(order));
  std::partial_sort(order.begin(), last, order.end());
  order.erase(last, order.end());

  for (const auto& [negated, link] : order) {
    traffic.links.push_back({.name = topology.link_name(link),
                             .nameplate = topology.cable(link).nameplate,
                             .rate = topology.cable(link).rate,
                             .payload = Bytes(round_to_count(on_link[link].payload)),
                             .busy = -negated,
                             .node_of_nic = node_of_nic(topology, link)});
  }
  return traffic;
}

double count_sends(CollectiveTuner& tuner, const std::map<Collective, Count>& calls) {
  double sends = 0;
  for (const auto& [collective, count] : calls) {
    const CollectivePlan& plan = tuner.plan(collective);
    sends += real(count) * real(tuner.pattern(plan.method, 0).sends) * plan.encoding.slices *
             tuner.group_count(collective.communicator);
  }
  return sends;
}

}  // namespace steptime::sim
