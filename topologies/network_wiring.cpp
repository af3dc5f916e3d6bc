#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <unordered_map>

#include <boost/container_hash/hash.hpp>
#include <fmt/format.h>

#include "topologies/wiring.hpp"

namespace steptime::topologies {
namespace {

/// The switches of any layout. A fat tree's switches are made on demand, so only those that the job touches exist.
class SwitchTree {
 public:
  explicit SwitchTree(const Network& network) : network_(network), switches_(network.switches) {}

  const std::vector<NetworkSwitch>& switches() const { return switches_; }

  int leaf_of(int slot, int nic) {
    if (network_.layout == Layout::listed) return network_.leaf_of_slot[slot];
    if (network_.layout == Layout::one_switch) return find({0, 0, 0}, [] { return NetworkSwitch{"switch"}; });
    const int number = slot / network_.nodes_per_leaf;
    const bool has_rails = network_.layout == Layout::rail;
    return find({1, number, has_rails ? nic : 0}, [&] {
      const double downlinks = real(network_.nodes_per_leaf) * (has_rails ? 1 : network_.nics_per_node);
      return NetworkSwitch{has_rails ? fmt::format("rail {} leaf {}", nic, number) : fmt::format("leaf {}", number),
                           spines_of(slot), downlinks / network_.oversubscription};
    });
  }

 private:
  /// A switch's level, its number in that level, and its rail.
  using Key = std::array<int, 3>;

  template <class Make>
  int find(const Key& key, Make make) {
    if (const auto known = made_.find(key); known != made_.end()) return known->second;
    NetworkSwitch made = make();
    switches_.push_back(std::move(made));
    return made_[key] = length(switches_) - 1;
  }

  int spines_of(int slot) {
    if (!network_.nodes_per_pod) return find({2, 0, 0}, [] { return NetworkSwitch{"spines"}; });
    const int pod = slot / *network_.nodes_per_pod;
    return find({2, pod, 0}, [&] {
      const double downlinks = real(*network_.nodes_per_pod) * network_.nics_per_node / network_.oversubscription;
      return NetworkSwitch{fmt::format("pod {} spines", pod), find({3, 0, 0}, [] { return NetworkSwitch{"core"}; }),
                           downlinks / network_.core_oversubscription};
    });
  }

  const Network& network_;
  std::vector<NetworkSwitch> switches_;
  std::unordered_map<Key, int, boost::hash<Key>> made_;
};

Cable nic_cable(const Network& network, const Nic& nic) {
  const Bandwidth rate = nic.nameplate.scaled(network.medium.efficiency);
  const Bandwidth usable = std::min(rate, network.software_limit.value_or(rate)).scaled(1 / nic.slowdown);
  return {.plane = Plane::network,
          .can_limit = true,
          .nameplate = nic.nameplate,
          .rate = std::max(Bandwidth(1), usable),
          .latency = network.medium.latency};
}

/// Adaptive routing makes a switch's uplinks one wide cable. ECMP keeps them apart, so that routes can collide.
void wire_uplinks(const Network& network, double uplinks, Bandwidth offered, DeviceId lower, DeviceId higher,
                  Wiring& wiring) {
  const Count cables = network.routing == Routing::ecmp ? std::max<Count>(1, std::llround(uplinks)) : 1;
  const Bandwidth nameplate = network.bandwidth.scaled(uplinks / real(cables));
  const Bandwidth rate = std::max(Bandwidth(1), nameplate.scaled(network.medium.efficiency));
  const int kind = wiring.kind_of({.plane = Plane::network,
                                   .can_limit = rate < offered,
                                   .nameplate = nameplate,
                                   .rate = rate,
                                   .latency = network.medium.latency});
  for (Count cable = 0; cable < cables; ++cable) wiring.join(lower, higher, kind);
}

}  // namespace

void wire_network(const Cluster& cluster, Wiring& wiring) {
  if (!cluster.spans_fabrics()) return;
  const Network& network = cluster.network.value();
  SwitchTree tree(network);
  std::vector<std::pair<int, int>> nics;
  for (const Node& node : cluster.nodes) {
    int kind = 0;
    for (int nic = 0; nic < length(node.nics); ++nic) {
      if (nic == 0 || node.nics[nic] != node.nics[nic - 1]) kind = wiring.kind_of(nic_cable(network, node.nics[nic]));
      nics.emplace_back(tree.leaf_of(node.slot, nic), kind);
    }
  }

  // For each switch, find the total rate of the job's NICs below it, and its level: the most hops up from any of them.
  const std::vector<NetworkSwitch>& switches = tree.switches();
  std::vector<Bandwidth> offered(switches.size());
  std::vector<int> levels(switches.size());
  for (const auto& [leaf, cable_kind] : nics) {
    int level = 1;
    for (std::optional<int> above = leaf; above; above = switches[*above].parent) {
      offered[*above] += wiring.cable_kinds[cable_kind].rate;
      levels[*above] = std::max(levels[*above], level++);
    }
  }

  // A switch whose child has all of the job below it carries nothing.
  const Bandwidth everything = *std::ranges::max_element(offered);
  int top_level = std::numeric_limits<int>::max();
  for (int index = 0; index < length(switches); ++index) {
    if (offered[index] == everything) top_level = std::min(top_level, levels[index]);
  }
  std::vector<DeviceId> devices(switches.size());
  for (int index = 0; index < length(switches); ++index) {
    if (levels[index] == 0 || levels[index] > top_level) continue;
    devices[index] = wiring.add({.kind = DeviceKind::network_switch,
                                 .level = static_cast<std::uint8_t>(levels[index]),
                                 .node = 0,
                                 .index = length(wiring.switch_names)});
    wiring.switch_names.push_back(switches[index].name);
  }

  auto next = nics.begin();
  for (const NodeDevices& node : wiring.nodes) {
    for (int nic = 0; nic < node.nics; ++nic, ++next)
      wiring.join(node.first_nic + nic, devices[next->first], next->second);
  }
  for (int index = 0; index < length(switches); ++index) {
    if (levels[index] == 0 || levels[index] >= top_level) continue;
    wire_uplinks(network, switches[index].uplinks, offered[index], devices[index],
                 devices[switches[index].parent.value()], wiring);
  }
}

}  // namespace steptime::topologies
