#include "topologies/topology.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <fmt/format.h>

namespace steptime::topologies {
namespace {

constexpr LinkId upward(unsigned cable) { return static_cast<LinkId>(2 * cable); }
constexpr LinkId reverse(LinkId link) { return link ^ 1; }

/// Reverses the part of a route from index `first` on, both in order and in each link's direction.
void turn_round(std::vector<LinkId>& links, std::size_t first) {
  std::reverse(links.begin() + static_cast<std::ptrdiff_t>(first), links.end());
  for (std::size_t index = first; index < links.size(); ++index) links[index] = reverse(links[index]);
}

}  // namespace

struct Topology::Graph {
  using Sparse =
      boost::compressed_sparse_row_graph<boost::directedS, Device, Cable, boost::no_property, unsigned, unsigned>;
  using Edge = Sparse::edge_descriptor;

  explicit Graph(const Wiring& wiring)
      : sparse(boost::edges_are_unsorted_multi_pass, wiring.ends.begin(), wiring.ends.end(), wiring.cables.begin(),
               static_cast<unsigned>(wiring.devices.size())) {
    for (DeviceId id = 0; id < length(wiring.devices); ++id) sparse[id] = wiring.devices[id];
  }

  /// Moves `device` one cable up, and returns that link. `choice` picks among a switch's parallel uplinks.
  LinkId climb(DeviceId& device, Plane plane, std::uint64_t choice = 0) const {
    auto [edge, last] = boost::out_edges(static_cast<unsigned>(device), sparse);
    while (edge != last && sparse[*edge].plane != plane) ++edge;
    ensure(edge != last, "both ends of a route have a device above them");
    if (choice != 0 && sparse[device].kind == DeviceKind::network_switch)
      edge += static_cast<int>(choice % (last - edge));
    device = static_cast<DeviceId>(boost::target(*edge, sparse));
    return upward(edge->idx);
  }

  /// Appends the path that climbs from both ends until they meet, at `min_level` or above.
  void append_path(DeviceId from, DeviceId to, Plane plane, Route& route, int min_level = 0,
                   std::uint64_t choice = 0) const {
    if (from == to && std::cmp_greater_equal(sparse[from].level, min_level)) return;
    if (sparse[from].level <= sparse[to].level) {
      route.links.push_back(climb(from, plane, choice));
      append_path(from, to, plane, route, min_level, choice);
    } else {
      const LinkId last = reverse(climb(to, plane, choice));
      append_path(from, to, plane, route, min_level, choice);
      route.links.push_back(last);
    }
  }

  std::optional<LinkId> direct_link(DeviceId from, DeviceId to) const {
    const auto [edge, exists] =
        boost::edge(static_cast<unsigned>(std::min(from, to)), static_cast<unsigned>(std::max(from, to)), sparse);
    if (!exists) return std::nullopt;
    return from < to ? upward(edge.idx) : reverse(upward(edge.idx));
  }

  Sparse sparse;
};

Topology::Topology(const Cluster& cluster) : cluster_(cluster) {
  Wiring wiring = wire_nodes(cluster);
  wire_network(cluster, wiring);
  graph_ = std::make_unique<Graph>(wiring);
  nodes_ = std::move(wiring.nodes);
  switch_names_ = std::move(wiring.switch_names);
}

Topology::~Topology() = default;

const Device& Topology::device(DeviceId id) const { return graph_->sparse[id]; }

std::vector<DeviceId> Topology::nics_near(Rank gpu) const {
  const NodeDevices& node = node_of(gpu);
  const int index = device(gpu).index;
  if (node.nics == 0) return {};
  if (node.nics < node.gpus) return {node.first_nic + (index * node.nics + node.nics - 1) / node.gpus};
  std::vector<DeviceId> nics(node.nics / node.gpus);
  std::iota(nics.begin(), nics.end(),
            node.first_nic + static_cast<int>(divide_up(Count{index} * node.nics, node.gpus)));
  return nics;
}

DeviceId Topology::switch_above(Rank gpu) const {
  graph_->climb(gpu, Plane::fabric);
  return gpu;
}

bool Topology::append_fabric_path(DeviceId from, DeviceId to, Route& route) const {
  if (cluster_.fabric.kind == FabricKind::nvswitch) {
    graph_->append_path(from, to, Plane::fabric, route);
    return true;
  }
  const std::optional<LinkId> link = graph_->direct_link(from, to);
  if (link) route.links.push_back(*link);
  return link.has_value();
}

void Topology::append_path_to_nic(const Endpoint& end, Route& route) const {
  if (cluster_.is_ideal()) return;
  const NodeDevices& node = node_of(end.nic);
  const DeviceId beside_nic = node.first_gpu + device(end.nic).index * node.gpus / node.nics;
  const bool relayed = beside_nic != end.device && append_fabric_path(end.device, beside_nic, route);
  graph_->append_path(relayed ? beside_nic : end.device, end.nic, Plane::pcie, route);
}

void Topology::find_route(const Endpoint& from, const Endpoint& to, Route& route, int connection) const {
  route.links.clear();
  if (node_of(from.device).nvlink_domain != node_of(to.device).nvlink_domain) {
    route.plane = Plane::network;
    append_path_to_nic(from, route);
    const Network& network = *cluster_.network;
    graph_->append_path(from.nic, to.nic, Plane::network, route, 0,
                        network.routing == Routing::ecmp ? hash_of(network.seed, from.nic, to.nic, connection) : 0);
    const std::size_t last_part = route.links.size();
    append_path_to_nic(to, route);
    turn_round(route.links, last_part);
  } else if (append_fabric_path(from.device, to.device, route)) {
    route.plane = Plane::fabric;
  } else {
    route.plane = Plane::pcie;
    const int host_level = 2;
    graph_->append_path(from.device, to.device, Plane::pcie, route,
                        cluster_.fabric.kind == FabricKind::pcie_no_p2p ? host_level : 0);
  }
  route.latency = {};
  for (const LinkId link : route.links) route.latency += cable(link).latency;
}

const Medium& Topology::medium(Plane plane) const {
  if (plane == Plane::network) return cluster_.network.value().medium;
  return plane == Plane::fabric || cluster_.fabric.is_pcie() ? cluster_.fabric.medium : cluster_.pcie;
}

int Topology::link_count() const { return upward(boost::num_edges(graph_->sparse)); }

const Cable& Topology::cable(LinkId link) const { return graph_->sparse[Graph::Edge(0, link / 2)]; }

std::string Topology::device_name(DeviceId id) const {
  const Device& named = device(id);
  const std::string node = cluster_.node_name(named.node);
  switch (named.kind) {
    case DeviceKind::gpu:
      return fmt::format("{} gpu {}", node, named.index);
    case DeviceKind::nic:
      return fmt::format("{} nic {}", node, named.index);
    case DeviceKind::pcie_switch:
      return fmt::format("{} pcie {}", node, named.index);
    case DeviceKind::host:
      return node + " host";
    case DeviceKind::fabric_switch:
      return cluster_.fabric.nodes_per_domain > 1 ? fmt::format("domain {} nvswitch", named.index) : node + " nvswitch";
    case DeviceKind::network_switch:
      return switch_names_[named.index];
  }
  return {};
}

std::pair<DeviceId, DeviceId> Topology::ends(LinkId link) const {
  const Graph::Edge edge = boost::edge_from_index(static_cast<unsigned>(link / 2), graph_->sparse);
  const auto lower = static_cast<DeviceId>(boost::source(edge, graph_->sparse));
  const auto higher = static_cast<DeviceId>(boost::target(edge, graph_->sparse));
  return link == upward(edge.idx) ? std::pair(lower, higher) : std::pair(higher, lower);
}

std::string Topology::link_name(LinkId link) const {
  const auto [from, to] = ends(link);
  std::string name = fmt::format("{} -> {}", device_name(from), device_name(to));
  const DeviceId lower = ends(upward(link / 2)).first;
  const auto [first, last] = boost::out_edges(static_cast<unsigned>(lower), graph_->sparse);
  if (device(lower).kind != DeviceKind::network_switch || last - first == 1) return name;
  return fmt::format("{} cable {}", name, link / 2 - first->idx);
}

}  // namespace steptime::topologies
