#include <algorithm>
#include <array>
#include <map>

#include "topologies/wiring.hpp"

namespace steptime::topologies {
namespace {

Cable cable_of(Plane plane, Bandwidth nameplate, const Medium& medium) {
  return {.plane = plane,
          .can_limit = true,
          .nameplate = nameplate,
          .rate = std::max(Bandwidth(1), nameplate.scaled(medium.efficiency)),
          .latency = medium.latency};
}

/// A node with a different GPU has the same kind of fabric, scaled by the bandwidth of that GPU's ports.
Bandwidth fabric_bandwidth(const Cluster& cluster, int node) {
  const auto ports = cluster.fabric.is_pcie() ? &Gpu::pcie_bandwidth : &Gpu::link_bandwidth;
  const Bandwidth usual = cluster.gpu().*ports;
  const Bandwidth own = cluster.gpu_kinds[cluster.nodes[node].gpu_kind].*ports;
  return usual == Bandwidth() ? cluster.fabric.bandwidth : cluster.fabric.bandwidth.scaled(own / usual);
}

/// Puts one PCIe switch under a socket for every `gpus_per_switch` GPUs. NICs spread evenly over those switches.
void wire_pcie(const Cluster& cluster, int node, Wiring& wiring) {
  NodeDevices& devices = wiring.nodes[node];
  const Fabric& fabric = cluster.fabric;
  const Bandwidth slot_rate = cluster.gpu_kinds[cluster.nodes[node].gpu_kind].pcie_bandwidth;
  const Cable to_gpu = fabric.is_pcie() ? cable_of(Plane::pcie, fabric_bandwidth(cluster, node), fabric.medium)
                                        : cable_of(Plane::pcie, slot_rate, cluster.pcie);
  // A hop's latency is all on the GPUs' own cables.
  Cable without_latency = to_gpu;
  without_latency.latency = {};
  const int outer = wiring.kind_of(to_gpu);
  const int inner = wiring.kind_of(without_latency);

  const int switches = static_cast<int>(divide_up(devices.gpus, fabric.gpus_per_switch));
  const int sockets = std::min(fabric.sockets, switches);
  const DeviceId host = devices.host =
      wiring.add({DeviceKind::host, static_cast<std::uint8_t>(sockets > 1 ? 3 : 2), node});
  const DeviceId first_socket = sockets > 1 ? host + 1 : host;
  for (int socket = 0; sockets > 1 && socket < sockets; ++socket) {
    wiring.join(wiring.add({.kind = DeviceKind::socket, .level = 2, .node = node, .index = socket}), host,
                wiring.kind_of(cable_of(Plane::pcie, fabric.socket_bandwidth, {.efficiency = 1})));
  }
  const DeviceId first_switch = first_socket + sockets;
  for (int gpu = 0; gpu < devices.gpus; ++gpu) {
    const int index = gpu / fabric.gpus_per_switch;
    if (gpu % fabric.gpus_per_switch == 0)
      wiring.join(wiring.add({.kind = DeviceKind::pcie_switch, .level = 1, .node = node, .index = index}),
                  first_socket + index * sockets / switches, inner);
    wiring.join(devices.first_gpu + gpu, first_switch + index, outer);
  }
  devices.first_nic = length(wiring.devices);
  for (int nic = 0; nic < devices.nics; ++nic) {
    const int nearest_gpu = nic * devices.gpus / devices.nics;
    wiring.join(wiring.add({.kind = DeviceKind::nic, .level = 0, .node = node, .index = nic}),
                first_switch + nearest_gpu / fabric.gpus_per_switch, inner);
  }
}

void wire_mesh(const Cluster& cluster, int node, Wiring& wiring) {
  const NodeDevices& devices = wiring.nodes[node];
  const Fabric& fabric = cluster.fabric;
  const bool is_cube = fabric.kind == FabricKind::cube_mesh;
  const int ports = is_cube ? cube_mesh_ports : std::max(fabric.mesh_size, devices.gpus) - 1;
  for (int first = 0; first < devices.gpus; ++first) {
    for (int second = first + 1; second < devices.gpus; ++second) {
      const int links = is_cube ? cube_mesh_links(first, second) : 1;
      if (links == 0) continue;
      wiring.join(
          devices.first_gpu + first, devices.first_gpu + second,
          wiring.kind_of(cable_of(Plane::fabric, fabric_bandwidth(cluster, node) * links / ports, fabric.medium)));
    }
  }
}

void wire_bridges(const Cluster& cluster, int node, Wiring& wiring) {
  const NodeDevices& devices = wiring.nodes[node];
  const Fabric& fabric = cluster.fabric;
  Medium nvlink = fabric.medium;
  if (!cluster.is_ideal()) nvlink.efficiency = cluster.gpu().link_efficiency;
  for (int first = 0; first < devices.gpus; ++first) {
    for (int second = first + 1; second < devices.gpus && second % fabric.bridged != 0; ++second) {
      wiring.join(devices.first_gpu + first, devices.first_gpu + second,
                  wiring.kind_of(cable_of(Plane::fabric, fabric.bridge_bandwidth / (fabric.bridged - 1), nvlink)));
    }
  }
}

}  // namespace

int cube_mesh_links(int first, int second) {
  // As `nvidia-smi topo -m` shows a DGX-1 with V100s: one ring of double links, and one of single.
  using Ring = std::array<int, cube_mesh_gpus>;
  const auto neighbours = [&](const Ring& ring) {
    const auto distance = std::abs(std::ranges::find(ring, first) - std::ranges::find(ring, second));
    return distance == 1 || distance == cube_mesh_gpus - 1;
  };
  if (neighbours({0, 3, 2, 1, 5, 6, 7, 4})) return 2;
  return neighbours({0, 1, 3, 7, 5, 4, 6, 2}) ? 1 : 0;
}

Wiring wire_nodes(const Cluster& cluster) {
  Wiring wiring;
  const bool uses_nics = cluster.spans_fabrics();
  // These counts are enough for the usual node, which has an NVSwitch and a NIC for each GPU.
  const auto ranks = static_cast<std::size_t>(cluster.ranks());
  wiring.devices.reserve(4 * ranks);
  wiring.ends.reserve(6 * ranks);
  wiring.cables.reserve(6 * ranks);
  for (int node = 0; node < length(cluster.nodes); ++node) {
    const Node& description = cluster.nodes[node];
    wiring.nodes.push_back({.first_gpu = length(wiring.devices),
                            .gpus = description.gpus,
                            .nics = uses_nics ? length(description.nics) : 0,
                            .nvlink_domain = cluster.domain_of(description)});
    for (int gpu = 0; gpu < description.gpus; ++gpu)
      wiring.add({.kind = DeviceKind::gpu, .level = 0, .node = node, .index = gpu});
  }

  std::map<int, DeviceId> switch_of_domain;

  for (int node = 0; node < length(cluster.nodes); ++node) {
    wire_pcie(cluster, node, wiring);
    const NodeDevices& devices = wiring.nodes[node];
    if (cluster.fabric.kind == FabricKind::nvswitch) {
      const int to_switch =
          wiring.kind_of(cable_of(Plane::fabric, fabric_bandwidth(cluster, node), cluster.fabric.medium));
      const auto [entry, is_new] = switch_of_domain.try_emplace(devices.nvlink_domain);
      if (is_new)
        entry->second =
            wiring.add({.kind = DeviceKind::fabric_switch, .level = 1, .node = node, .index = devices.nvlink_domain});
      for (int gpu = 0; gpu < devices.gpus; ++gpu) wiring.join(devices.first_gpu + gpu, entry->second, to_switch);
    } else if (cluster.fabric.is_pcie()) {
      wire_bridges(cluster, node, wiring);
    } else {
      wire_mesh(cluster, node, wiring);
    }
  }
  return wiring;
}

}  // namespace steptime::topologies
