#include "topologies/topology.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <fmt/format.h>

namespace steptime {
namespace {

constexpr LinkId upward(unsigned cable) { return static_cast<LinkId>(2 * cable); }
constexpr LinkId reverse(LinkId link) { return link ^ 1; }

/// Turns the links from `first` on into the way back.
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

  template <class Predicate>
  std::optional<Edge> find_cable(DeviceId from, Predicate wanted) const {
    for (auto [edge, last] = boost::out_edges(static_cast<unsigned>(from), sparse); edge != last; ++edge) {
      if (wanted(*edge)) return *edge;
    }
    return std::nullopt;
  }

  /// Moves `device` one cable up, and returns that link.
  LinkId climb(DeviceId& device, Plane plane) const {
    const auto edge = find_cable(device, [&](Edge candidate) { return sparse[candidate].plane == plane; });
    ensure(edge.has_value(), "both ends of a route have a device above them");
    device = static_cast<DeviceId>(boost::target(*edge, sparse));
    return upward(edge->idx);
  }

  /// Up from both ends until they meet, at `least_level` or above.
  void append_path(DeviceId from, DeviceId to, Plane plane, Route& route, int least_level = 0) const {
    std::array<LinkId, 16> descent{};
    int depth = 0;
    while (from != to || sparse[from].level < least_level) {
      if (sparse[from].level <= sparse[to].level) {
        route.links.push_back(climb(from, plane));
      } else {
        descent.at(depth++) = reverse(climb(to, plane));
      }
    }
    while (depth > 0) route.links.push_back(descent[--depth]);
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
  std::vector<DeviceId> nics;
  for (int nic = 0; nic < node.nics; ++nic) {
    if (nic * node.gpus / node.nics == index) nics.push_back(node.first_nic + nic);
  }
  return nics;
}

bool Topology::append_fabric_path(DeviceId from, DeviceId to, Route& route) const {
  if (cluster_.fabric.kind == FabricKind::nvswitch) {
    graph_->append_path(from, to, Plane::fabric, route);
    return true;
  }
  const auto edge = graph_->find_cable(std::min(from, to), [&](Graph::Edge candidate) {
    return static_cast<DeviceId>(boost::target(candidate, graph_->sparse)) == std::max(from, to);
  });
  if (edge) route.links.push_back(from < to ? upward(edge->idx) : reverse(upward(edge->idx)));
  return edge.has_value();
}

void Topology::append_path_to_nic(const Endpoint& end, Route& route) const {
  if (cluster_.is_ideal()) return;
  const NodeDevices& node = node_of(end.nic);
  const DeviceId beside_nic = node.first_gpu + device(end.nic).index * node.gpus / node.nics;
  const bool relayed = beside_nic != end.device && append_fabric_path(end.device, beside_nic, route);
  graph_->append_path(relayed ? beside_nic : end.device, end.nic, Plane::pcie, route);
}

void Topology::find_route(const Endpoint& from, const Endpoint& to, Route& route) const {
  route.links.clear();
  if (node_of(from.device).island != node_of(to.device).island) {
    route.plane = Plane::network;
    append_path_to_nic(from, route);
    graph_->append_path(from.nic, to.nic, Plane::network, route);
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

const PerProtocol<Duration>& Topology::handover(Plane plane) const {
  if (plane == Plane::network) return cluster_.network.value().medium.handover;
  return (plane == Plane::fabric || cluster_.fabric.is_pcie() ? cluster_.fabric.medium : cluster_.pcie).handover;
}

int Topology::link_count() const { return upward(boost::num_edges(graph_->sparse)); }

const Cable& Topology::cable(LinkId link) const { return graph_->sparse[Graph::Edge(0, link / 2)]; }

std::string Topology::device_name(DeviceId id) const {
  const Device& named = device(id);
  const std::string node = fmt::format("node {}", named.node);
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

std::string Topology::link_name(LinkId link) const {
  const Graph::Edge edge = boost::edge_from_index(static_cast<unsigned>(link / 2), graph_->sparse);
  std::array ends{boost::source(edge, graph_->sparse), boost::target(edge, graph_->sparse)};
  if (link != upward(edge.idx)) std::swap(ends[0], ends[1]);
  return fmt::format("{} -> {}", device_name(static_cast<DeviceId>(ends[0])),
                     device_name(static_cast<DeviceId>(ends[1])));
}

}  // namespace steptime
