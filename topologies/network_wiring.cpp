#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "topologies/wiring.hpp"

namespace steptime {
namespace {

DeviceId add_switch(Wiring& wiring, std::uint8_t level, std::string name) {
  wiring.switch_names.push_back(std::move(name));
  return wiring.add({DeviceKind::network_switch, level, 0, length(wiring.switch_names) - 1});
}

Cable nic_cable(const Network& network, const Nic& nic) {
  const Bandwidth rate = nic.nameplate.scaled(network.medium.efficiency);
  const Bandwidth usable = std::min(rate, network.software_limit.value_or(rate)).scaled(1 / nic.slowdown);
  return {Plane::network, true, nic.nameplate, std::max(Bandwidth(1), usable), network.medium.latency};
}

}  // namespace

void wire_network(const Cluster& cluster, Wiring& wiring) {
  if (!cluster.spans_fabrics()) return;
  const Network& network = cluster.network.value();
  const bool has_rails = network.layout == Layout::rail;
  std::map<std::pair<int, int>, DeviceId> leaves;
  for (int node = 0; node < length(cluster.nodes); ++node) {
    for (int nic = 0; nic < wiring.nodes[node].nics; ++nic) {
      const std::pair place = has_rails ? std::pair(node / network.nodes_per_leaf, nic) : std::pair(0, 0);
      const auto [leaf, is_new] = leaves.try_emplace(place);
      if (is_new) {
        leaf->second = add_switch(wiring, 1, has_rails ? fmt::format("rail {} leaf {}", nic, place.first) : "switch");
      }
      wiring.join(wiring.nodes[node].first_nic + nic, leaf->second, nic_cable(network, cluster.nodes[node].nics[nic]));
    }
  }
  if (leaves.size() == 1) return;

  const DeviceId spines = add_switch(wiring, 2, "spines");
  const Bandwidth nameplate =
      cluster.nodes.front().nics.front().nameplate.scaled(network.nodes_per_leaf / network.oversubscription);
  const Cable uplinks{Plane::network, network.oversubscription > 1, nameplate,
                      nameplate.scaled(network.medium.efficiency), network.medium.latency};
  for (const auto& [place, leaf] : leaves) wiring.join(leaf, spines, uplinks);
}

}  // namespace steptime
