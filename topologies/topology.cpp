#include "topologies/topology.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <utility>

#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <fmt/format.h>

namespace steptime::topologies {
namespace {

constexpr LinkId upward(unsigned cable) { return static_cast<LinkId>(2 * cable); }

/// Reverses the part of a route from index `first` on, both in order and in each link's direction.
void turn_round(std::vector<LinkId>& links, std::size_t first) {
  std::reverse(links.begin() + static_cast<std::ptrdiff_t>(first), links.end());
  for (std::size_t index = first; index < links.size(); ++index) links[index] = reverse(links[index]);
}

}  // namespace

struct Topology::Graph {
  using Sparse =
      boost::compressed_sparse_row_graph<boost::directedS, Device, int, boost::no_property, unsigned, unsigned>;
  using Edge = Sparse::edge_descriptor;

  explicit Graph(const Wiring& wiring)
      : sparse(boost::edges_are_unsorted_multi_pass, wiring.ends.begin(), wiring.ends.end(), wiring.cables.begin(),
               static_cast<unsigned>(wiring.devices.size())),
        cable_kinds(wiring.cable_kinds) {
    for (DeviceId id = 0; id < length(wiring.devices); ++id) sparse[id] = wiring.devices[id];
  }

  /// Moves `device` one cable up, and returns that link. `choice` picks among a switch's parallel uplinks.
  LinkId climb(DeviceId& device, Plane plane, std::uint64_t choice = 0) const {
    auto [edge, last] = boost::out_edges(static_cast<unsigned>(device), sparse);
    while (edge != last && cable_kinds[sparse[*edge]].plane != plane) ++edge;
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

  /// Returns the first link of the cables that lead up from `device`, or that would.
  LinkId first_link(DeviceId device) const {
    return upward(boost::out_edges(static_cast<unsigned>(device), sparse).first->idx);
  }

  /// An edge holds its cable's index in `cable_kinds`.
  Sparse sparse;
  std::vector<Cable> cable_kinds;
};

Topology::Topology(const Cluster& cluster) : cluster_(cluster) {
  Wiring wiring = wire_nodes(cluster);
  wire_network(cluster, wiring);
  graph_ = std::make_unique<Graph>(wiring);
  nodes_ = std::move(wiring.nodes);
  switch_names_ = std::move(wiring.switch_names);
  list_chassis();
}

void Topology::list_chassis() {
  Numbering<std::tuple<int, int, std::vector<Nic>>> node_kinds;
  const int devices = static_cast<int>(boost::num_vertices(graph_->sparse));
  leaves_.resize(devices);
  for (int index = 0; index < length(nodes_); ++index) {
    const Node& node = cluster_.nodes[index];
    const NodeDevices& own = nodes_[index];
    const LinkId first = graph_->first_link(own.first_gpu);
    chassis_.push_back({node_kinds({node.gpus, node.gpu_kind, node.nics}), first,
                        graph_->first_link(own.first_gpu + own.gpus) - first, graph_->first_link(own.host)});
    for (DeviceId nic = own.first_nic; nic < own.first_nic + own.nics; ++nic)
      graph_->climb(leaves_[nic] = nic, Plane::network);
  }
  Numbering<std::array<int, 3>> switch_kinds;
  for (DeviceId id = devices - length(switch_names_); id < devices; ++id) {
    const auto [first, last] = boost::out_edges(static_cast<unsigned>(id), graph_->sparse);
    const int kind =
        switch_kinds({device(id).level, static_cast<int>(last - first), first == last ? 0 : graph_->sparse[*first]});
    chassis_.push_back({node_kinds.count() + kind, 0, 0, graph_->first_link(id)});
  }
}

Topology::~Topology() = default;

const Device& Topology::device(DeviceId id) const { return graph_->sparse[id]; }

DeviceRun Topology::nics_near(Rank gpu) const {
  const NodeDevices& node = node_of(gpu);
  const int index = device(gpu).index;
  if (node.nics == 0) return {};
  if (node.nics < node.gpus) return {node.first_nic + (index * node.nics + node.nics - 1) / node.gpus, 1};
  return {node.first_nic + (index * node.nics + node.gpus - 1) / node.gpus, node.nics / node.gpus};
}

std::optional<DeviceId> Topology::network_switch_above(DeviceId lower) const {
  if (device(lower).kind == DeviceKind::nic) return leaves_[lower];
  if (boost::out_degree(static_cast<unsigned>(lower), graph_->sparse) == 0) return std::nullopt;
  graph_->climb(lower, Plane::network);
  return lower;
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

void Topology::add_latency(Route& route, std::size_t first_link) const {
  for (const LinkId link : std::span(route.links).subspan(first_link)) route.latency += cable(link).latency;
}

void Topology::append_way_out(const Endpoint& from, Route& route) const {
  const std::size_t first = route.links.size();
  if (!cluster_.is_ideal()) {
    const NodeDevices& node = node_of(from.nic);
    const DeviceId beside_nic = node.first_gpu + device(from.nic).index * node.gpus / node.nics;
    const bool relayed = beside_nic != from.device && append_fabric_path(from.device, beside_nic, route);
    graph_->append_path(relayed ? beside_nic : from.device, from.nic, Plane::pcie, route);
  }
  DeviceId nic = from.nic;
  route.links.push_back(graph_->climb(nic, Plane::network));
  add_latency(route, first);
}

void Topology::append_uplinks(DeviceId from_nic, DeviceId to_nic, Route& route, int connection) const {
  if (leaves_[from_nic] == leaves_[to_nic]) return;
  const std::size_t first = route.links.size();
  const Network& network = *cluster_.network;
  graph_->append_path(leaves_[from_nic], leaves_[to_nic], Plane::network, route, 0,
                      network.routing == Routing::ecmp ? hash_of(network.seed, from_nic, to_nic, connection) : 0);
  add_latency(route, first);
}

void Topology::append_way_in(const Endpoint& to, Route& route) const {
  const std::size_t first = route.links.size();
  append_way_out(to, route);
  turn_round(route.links, first);
}

void Topology::append_way_to_top(DeviceId nic, Route& route) const {
  for (DeviceId at = leaves_[nic]; network_switch_above(at);) route.links.push_back(graph_->climb(at, Plane::network));
}

void Topology::find_route(const Endpoint& from, const Endpoint& to, Route& route, int connection) const {
  route.clear();
  if (node_of(from.device).nvlink_domain != node_of(to.device).nvlink_domain) {
    route.plane = Plane::network;
    append_way_out(from, route);
    append_uplinks(from.nic, to.nic, route, connection);
    append_way_in(to, route);
    return;
  }
  route.plane = append_fabric_path(from.device, to.device, route) ? Plane::fabric : Plane::pcie;
  if (route.plane == Plane::pcie) {
    const int host_level = 2;
    graph_->append_path(from.device, to.device, Plane::pcie, route,
                        cluster_.fabric.kind == FabricKind::pcie_no_p2p ? host_level : 0);
  }
  add_latency(route, 0);
}

const Medium& Topology::medium(Plane plane) const {
  if (plane == Plane::network) return cluster_.network.value().medium;
  return plane == Plane::fabric || cluster_.fabric.is_pcie() ? cluster_.fabric.medium : cluster_.pcie;
}

int Topology::link_count() const { return upward(boost::num_edges(graph_->sparse)); }

const Cable& Topology::cable(LinkId link) const {
  return graph_->cable_kinds[graph_->sparse[Graph::Edge(0, link / 2)]];
}

ChassisId Topology::chassis_of_device(DeviceId id) const {
  const Device& found = device(id);
  return found.kind == DeviceKind::network_switch ? length(nodes_) + found.index : found.node;
}

std::pair<ChassisId, int> Topology::place_of(LinkId link) const {
  const DeviceId lower = ends(upward(link / 2)).first;
  const Chassis& owner = chassis_[chassis_of_device(lower)];
  const bool is_of_gpu = device(lower).kind == DeviceKind::gpu;
  return {chassis_of_device(lower),
          is_of_gpu ? link - owner.first_gpu_link : owner.gpu_links + link - owner.first_other_link};
}

LinkId Topology::link_at(ChassisId chassis, int number) const {
  const Chassis& owner = chassis_[chassis];
  return number < owner.gpu_links ? owner.first_gpu_link + number : owner.first_other_link + number - owner.gpu_links;
}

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
    case DeviceKind::socket:
      return fmt::format("{} socket {}", node, named.index);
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
