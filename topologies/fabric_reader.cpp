#include <fmt/format.h>

#include "topologies/catalogs.hpp"
#include "topologies/cluster_reader.hpp"
#include "topologies/part_readers.hpp"
#include "topologies/wiring.hpp"

namespace steptime::topologies {
namespace {

PerProtocol<Duration> read_handover(Section section, const HandoverKeys& keys) {
  PerProtocol<Duration> times;
  times[Protocol::ll] = section.read(keys.ll);
  times[Protocol::ll128] = section.read(keys.ll128);
  times[Protocol::simple] = section.read(keys.simple);
  return times;
}

void read_ports(Section& section, const Value& kind, const Gpu& gpu, int gpus_per_node, Fabric& fabric) {
  const FabricKeys& keys = cluster_keys().fabric;
  const Bandwidth usual = fabric.is_pcie() ? gpu.pcie_bandwidth : gpu.link_bandwidth;
  fabric.mesh_size = std::max(gpu.mesh_size, gpus_per_node);
  const std::optional<Value> links = section.find(keys.links);
  if (fabric.bridged > 1) {
    fabric.bridge_bandwidth = links ? gpu.one_link * keys.links.parse(*links) : gpu.link_bandwidth;
    if (fabric.bridge_bandwidth == Bandwidth())
      section.require(keys.bridged).fail(R"(give the "links" of a GPU's bridges, as `nvidia-smi topo -m` shows them)");
  } else if (links && (fabric.is_pcie() || section.stated(keys.bandwidth))) {
    section.warn(links->warning(fabric.is_pcie() ? "has no effect on PCIe without `bridged`"
                                                 : "has no effect beside a bandwidth"));
  } else if (links) {
    fabric.bandwidth = gpu.one_link * keys.links.parse(*links);
    fabric.mesh_size = gpus_per_node;
    // A bridge can join two cards that otherwise have no NVLink.
    if (fabric.bandwidth > usual && (usual > Bandwidth() || gpus_per_node > 2)) {
      section.warn(links->warning(fmt::format("is more than {} has; check the GPU", gpu.name)));
    }
    return;
  }
  if (usual == Bandwidth() && !section.peek(keys.bandwidth)) {
    kind.fail(fmt::format(R"({} has no NVLink; use "pcie", or give the fabric a "bandwidth")", gpu.name));
  }
  fabric.bandwidth = section.read(keys.bandwidth, exact_text(usual));
}

/// Reads what a PCIe machine has besides its slots.
void read_bridges_and_sockets(Section section, const Gpu& gpu, int gpus_per_node, Fabric& fabric) {
  constexpr int gpus_on_one_socket = 4;
  const FabricKeys& keys = cluster_keys().fabric;
  section.record_only_overrides();
  const bool has_usual_bridges = gpus_per_node > gpu.bridged_gpus && fabric.kind == FabricKind::pcie;
  fabric.bridged = section.read(keys.bridged, Count{has_usual_bridges ? std::max(1, gpu.bridged_gpus) : 1});
  fabric.sockets = section.read(keys.sockets, Count{gpus_per_node > gpus_on_one_socket ? 2 : 1});
  fabric.socket_bandwidth = section.read(keys.socket_bandwidth);
}

}  // namespace

Medium read_medium(Section section, const MediumKeys& keys, double default_efficiency) {
  section.record_only_overrides();
  return {.efficiency = section.read(keys.efficiency, default_efficiency),
          .latency = section.require("latency").quantity<Duration>(),
          .handover = read_handover(section.section(keys.handover), keys.handover),
          .handover_growth = section.read(keys.handover_growth),
          .allows_ll128 = section.get("allows_ll128", true).boolean()};
}

Fabric read_fabric(Section section, const Gpu& gpu, int gpus_per_node, bool is_ideal) {
  const FabricKeys& keys = cluster_keys().fabric;
  Fabric fabric;
  const Value kind = section.get(keys.kind, gpus_per_node <= gpu.bridged_gpus ? "mesh" : gpu.default_fabric);
  fabric.kind = keys.kind.parse(kind);
  if (is_ideal) section.inherit(transport_catalog().load("ideal"));
  section.inherit_preset(fabric_catalog(), kind, "kind");
  if (fabric.kind == FabricKind::cube_mesh && gpus_per_node > cube_mesh_gpus) {
    kind.fail(fmt::format("a cube-mesh joins at most {} GPUs, and a node has {}", cube_mesh_gpus, gpus_per_node));
  }
  if (fabric.is_pcie()) {
    read_bridges_and_sockets(section, gpu, gpus_per_node, fabric);
  } else {
    section.warn_of_idle(keys.bridged, "except on PCIe");
    section.warn_of_idle(keys.sockets, "except on PCIe");
    section.warn_of_idle(keys.socket_bandwidth, "except on PCIe");
  }
  read_ports(section, kind, gpu, gpus_per_node, fabric);
  fabric.medium = read_medium(section, keys, gpu.link_efficiency);
  section.find(keys.latency);
  if (fabric.kind == FabricKind::nvswitch && gpu.multicast_efficiency > 0) {
    fabric.multicast_efficiency = is_ideal ? 1 : gpu.multicast_efficiency;
  }

  section.record_only_overrides();
  fabric.drift = section.read_optional(keys.drift).value_or(gpu.link_drift);
  fabric.gpus_per_switch = section.read(keys.gpus_per_switch);
  if (const std::optional<Value> domain = section.peek(keys.domain)) {
    const Count gpus = domain->integer(gpus_per_node, max_ranks);
    section.resolve(keys.domain, gpus);
    fabric.nodes_per_domain = static_cast<int>(gpus) / gpus_per_node;
    if (gpus % gpus_per_node != 0)
      section.warn(domain->warning("holds whole nodes, so it is " + counted(fabric.nodes_per_domain, "node")));
    if (fabric.nodes_per_domain > 1 && fabric.kind != FabricKind::nvswitch)
      domain->fail("only an nvswitch fabric spans nodes");
  }

  return fabric;
}

}  // namespace steptime::topologies
