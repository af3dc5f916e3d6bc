#include <cmath>

#include "topologies/catalogs.hpp"
#include "topologies/host_list.hpp"
#include "topologies/part_readers.hpp"

namespace steptime::topologies {
namespace {

/// Switches are taken to have 64 ports, as NVIDIA's Quantum-2 has: half down and half up, or all down at the top.
constexpr int switch_ports = 64;

void read_transport(Section& section, Network& network) {
  const NetworkKeys& keys = cluster_keys().network;
  Section transport = section.section(keys.transport);
  network.transport = transport.inherit_preset(transport_catalog(), transport.get(keys.transport.preset));
  transport.record_only_overrides();
  network.is_ideal = transport.get("ideal", false).boolean();
  network.medium = read_medium(transport, keys.transport);
  network.medium.latency = section.read(keys.latency, transport.require("latency").text());
  network.tree_efficiency = transport.read(keys.transport.tree_efficiency, 1.0);
  network.incast_efficiency = transport.read(keys.transport.incast_efficiency, 1.0);
  network.software_limit = transport.read_optional(keys.transport.software_limit);
}

double read_ratio(Section& section, const Key<double>& key) {
  const Value value = section.get(key);
  if (!value.is_number()) value.fail_expecting("a number, such as 4 for 4:1");
  return key.parse(value);
}

void read_fat_tree(Section& section, int slots, Network& network) {
  const NetworkKeys& keys = cluster_keys().network;
  const bool has_rails = network.layout == Layout::rail;
  const int rails = has_rails ? network.nics_per_node : 1;
  const Count default_leaf = std::max(1, switch_ports / 2 / (has_rails ? 1 : network.nics_per_node));
  const Count per_leaf = section.read(keys.nodes_per_leaf, default_leaf);
  network.nodes_per_leaf = static_cast<int>(per_leaf);

  const bool needs_three = divide_up(slots, per_leaf) * rails > switch_ports || section.stated(keys.nodes_per_pod) ||
                           section.stated(keys.core_oversubscription);
  if (section.read(keys.levels, Count{needs_three ? 3 : 2}) == 2) return;
  const Value pod = section.get(keys.nodes_per_pod, per_leaf * std::max(1, switch_ports / 2 / rails));
  network.nodes_per_pod = keys.nodes_per_pod.parse(pod);
  if (*network.nodes_per_pod % per_leaf != 0)
    pod.fail_expecting("a multiple of nodes_per_leaf, which is " + std::to_string(per_leaf));
  network.core_oversubscription = read_ratio(section, keys.core_oversubscription);
}

}  // namespace

Network read_network(Section& section, double share_of_system) {
  const NetworkKeys& keys = cluster_keys().network;
  Network network;
  read_transport(section, network);
  Count nics = section.read(keys.nics_per_node);
  if (!section.stated(keys.nics_per_node)) nics = static_cast<Count>(std::ceil(real(nics) * share_of_system));
  section.resolve(keys.nics_per_node, nics);
  network.nics_per_node = static_cast<int>(nics);
  network.bandwidth = section.read_optional(keys.bandwidth).value_or(network.bandwidth);

  network.layout = section.read(keys.layout, section.peek(keys.switches) ? "listed" : "rail");
  if (network.layout == Layout::one_switch) return network;
  network.routing = section.read(keys.routing);
  network.oversubscription = read_ratio(section, keys.oversubscription);
  if (network.layout == Layout::listed) network.core_oversubscription = read_ratio(section, keys.core_oversubscription);
  return network;
}

void read_layout(Section& section, int slots, Network& network) {
  if (network.layout == Layout::rail || network.layout == Layout::fat_tree) read_fat_tree(section, slots, network);
  section.warn_of_unread("in this layout");
}

}  // namespace steptime::topologies
