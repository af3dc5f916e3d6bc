#include "report/cluster_summary.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/unit_text.hpp"

namespace steptime::report {
namespace {

std::string describe_gpus(const topologies::Cluster& cluster) {
  std::map<std::string_view, int> counts;
  for (const topologies::Node& node : cluster.nodes) counts[cluster.gpu_kinds[node.gpu_kind].name] += node.gpus;
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) parts.push_back(fmt::format("{} x {}", grouped_count(count), name));
  return fmt::format("{} in {}", fmt::join(parts, " and "), counted(length(cluster.nodes), "node"));
}

std::string describe_fabric(const topologies::Cluster& cluster) {
  const topologies::Fabric& fabric = cluster.fabric;
  const bool spans_nodes = fabric.nodes_per_domain > 1 && cluster.nodes.size() > 1;
  if (!spans_nodes && cluster.ranks() == length(cluster.nodes)) return "";
  return fmt::format("; {} at {} per GPU{}", topologies::fabric_kinds.name(fabric.kind), to_text(fabric.bandwidth),
                     spans_nodes ? fmt::format(", in domains of {} nodes", fabric.nodes_per_domain) : "");
}

std::string describe_network(const topologies::Cluster& cluster) {
  if (!cluster.spans_fabrics()) return "";
  const topologies::Network& network = cluster.network.value();
  std::string text = fmt::format("; {} at {} per node ({} x {:g} Gbit/s), {} layout", network.transport,
                                 to_text(network.bandwidth * network.nics_per_node), network.nics_per_node,
                                 gigabits_per_second(network.bandwidth), topologies::layouts.name(network.layout));
  if (network.nodes_per_pod) text += " of three levels";
  if (network.oversubscription > 1) text += fmt::format(", leaves oversubscribed {:g}:1", network.oversubscription);
  if (network.core_oversubscription > 1) text += fmt::format(", {:g}:1 above them", network.core_oversubscription);
  if (network.routing == topologies::Routing::ecmp) text += ", ECMP";
  if (!std::ranges::is_sorted(cluster.nodes, {}, &topologies::Node::slot)) text += ", nodes out of order";
  const Count unusual = std::ranges::count_if(cluster.nodes, [&](const topologies::Node& node) {
    return length(node.nics) != network.nics_per_node ||
           std::ranges::any_of(node.nics, [&](const topologies::Nic& nic) {
             return nic.nameplate != network.bandwidth || nic.slowdown > 1;
           });
  });
  return unusual == 0 ? text : fmt::format("{}; {} with other or slow NICs", text, counted(unusual, "node"));
}

}  // namespace

std::string describe(const topologies::Cluster& cluster) {
  return describe_gpus(cluster) + describe_fabric(cluster) + describe_network(cluster);
}

}  // namespace steptime::report
