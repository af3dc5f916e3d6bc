#include <cmath>

#include "topologies/catalogs.hpp"
#include "topologies/host_list.hpp"
#include "topologies/part_readers.hpp"

namespace steptime {
namespace {

/// Switches are taken to have 64 ports, as NVIDIA's Quantum-2 has: half down and half up, or all down at the top.
constexpr int switch_ports = 64;

void read_transport(Section& section, Network& network) {
  Section transport = section.section("transport", "preset");
  transport.allow_only({"preset", "efficiency", "tree_efficiency", "incast_efficiency", "handover", "handover_growth",
                        "software_limit"});
  network.transport = transport.inherit_preset(transport_catalog(), transport.get("preset", "infiniband"));
  transport.record_only_overrides();
  network.is_ideal = transport.flag("ideal", false);
  network.medium = read_medium(transport);
  network.medium.latency = section.get("latency", transport.require("latency").text()).quantity<Duration>();
  network.tree_efficiency = read_share(transport.get("tree_efficiency", 1.0));
  network.incast_efficiency = read_share(transport.get("incast_efficiency", 1.0));
  if (const auto limit = transport.find("software_limit")) network.software_limit = read_bandwidth(*limit);
}

double read_ratio(Section& section, std::string_view key) {
  const Value value = section.get(key, 1.0);
  if (!value.is_number()) value.fail_expecting("a number, such as 4 for 4:1");
  return value.number(1, 1000);
}

void read_fat_tree(Section& section, int slots, Network& network) {
  const bool has_rails = network.layout == Layout::rail;
  const int rails = has_rails ? network.nics_per_node : 1;
  const Count usual_leaf = std::max(1, switch_ports / 2 / (has_rails ? 1 : network.nics_per_node));
  const Count per_leaf = section.get("nodes_per_leaf", usual_leaf).integer(1, most_hosts);
  network.nodes_per_leaf = static_cast<int>(per_leaf);

  const bool needs_three = divide_up(slots, per_leaf) * rails > switch_ports || section.stated("nodes_per_pod") ||
                           section.stated("core_oversubscription");
  if (section.get("levels", Count{needs_three ? 3 : 2}).integer(2, 3) == 2) return;
  const Value pod = section.get("nodes_per_pod", per_leaf * std::max(1, switch_ports / 2 / rails));
  network.nodes_per_pod = pod.integer(1, Count{1} << 30);
  if (*network.nodes_per_pod % per_leaf != 0)
    pod.fail_expecting("a multiple of nodes_per_leaf, which is " + std::to_string(per_leaf));
  network.core_oversubscription = read_ratio(section, "core_oversubscription");
}

}  // namespace

Network read_network(Section& section, double share_of_system) {
  section.allow_only({"transport", "nics_per_node", "bandwidth", "latency", "layout", "routing", "oversubscription",
                      "nodes_per_leaf", "levels", "nodes_per_pod", "core_oversubscription", "switches"});
  Network network;
  read_transport(section, network);
  Count nics = section.get("nics_per_node", Count{1}).integer(1, most_devices_per_node);
  if (!section.stated("nics_per_node")) nics = static_cast<Count>(std::ceil(real(nics) * share_of_system));
  section.resolve("nics_per_node", nics);
  network.nics_per_node = static_cast<int>(nics);
  if (const std::optional<Value> rate = section.find("bandwidth")) network.bandwidth = read_bandwidth(*rate);

  network.layout = section.get("layout", section.peek("switches") ? "listed" : "rail").choice(layouts);
  if (network.layout == Layout::one_switch) return network;
  network.routing = section.get("routing", "adaptive").choice(routings);
  network.oversubscription = read_ratio(section, "oversubscription");
  if (network.layout == Layout::listed) network.core_oversubscription = read_ratio(section, "core_oversubscription");
  return network;
}

void read_layout(Section& section, int slots, Network& network) {
  if (network.layout == Layout::rail || network.layout == Layout::fat_tree) read_fat_tree(section, slots, network);
  section.warn_of_unread("in this layout");
}

}  // namespace steptime
