#include "report/catalogs/graphviz.hpp"

#include <map>
#include <set>

#include <fmt/format.h>

#include "core/plain_text.hpp"
#include "core/unit_text.hpp"
#include "topologies/topology.hpp"

namespace steptime::report {
namespace {

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char letter : on_one_line(text)) {
    if (letter == '"' || letter == '\\') result += '\\';
    // Graphviz reads HTML's entities even in a plain label.
    letter == '&' ? result += "&amp;" : result += letter;
  }
  return result + '"';
}

std::string_view colour_of(topologies::Plane plane) {
  return plane == topologies::Plane::fabric ? "forestgreen" : plane == topologies::Plane::pcie ? "gray60" : "steelblue";
}

}  // namespace

std::string graphviz_text(const topologies::Cluster& cluster, bool with_rates) {
  const topologies::Topology topology(cluster);
  std::map<std::pair<topologies::DeviceId, topologies::DeviceId>, std::pair<topologies::LinkId, int>> cables;
  std::set<topologies::DeviceId> devices;
  for (topologies::LinkId link = 0; link < topology.link_count(); link += 2) {
    ++cables.try_emplace(topology.ends(link), link, 0).first->second.second;
    devices.insert({topology.ends(link).first, topology.ends(link).second});
  }

  std::vector<std::string> boxes(cluster.nodes.size());
  std::string text =
      "graph cluster {\n  rankdir=BT; node [shape=box, fontname=Helvetica]; edge [fontname=Helvetica, fontsize=9];\n";
  for (const topologies::DeviceId id : devices) {
    const topologies::Device& device = topology.device(id);
    const bool is_outside =
        device.kind == topologies::DeviceKind::network_switch ||
        (device.kind == topologies::DeviceKind::fabric_switch && cluster.fabric.nodes_per_domain > 1);
    const std::string name =
        topology.device_name(id).substr(is_outside ? 0 : cluster.node_name(device.node).size() + 1);
    std::string& box = is_outside ? text : boxes[device.node];
    box += fmt::format("{}  d{} [label={}{}];\n", is_outside ? "" : "  ", id, in_quotes(name),
                       device.kind == topologies::DeviceKind::gpu ? ", style=filled, fillcolor=palegreen" : "");
  }
  for (int node = 0; node < length(boxes); ++node) {
    text += fmt::format("  subgraph cluster_{} {{\n    label={};\n{}  }}\n", node, in_quotes(cluster.node_name(node)),
                        boxes[node]);
  }
  for (const auto& [ends, cable_set] : cables) {
    const auto [link, count] = cable_set;
    const topologies::Cable& cable = topology.cable(link);
    const std::string label =
        (count > 1 ? fmt::format("{} x ", count) : "") + (with_rates ? to_text(cable.nameplate) : "");
    text += fmt::format("  d{} -- d{} [color={}, label={}];\n", ends.first, ends.second, colour_of(cable.plane),
                        in_quotes(label));
  }
  return text + "}\n";
}

}  // namespace steptime::report
