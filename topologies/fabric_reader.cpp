#include <fmt/format.h>

#include "topologies/catalogs.hpp"
#include "topologies/cluster_reader.hpp"
#include "topologies/part_readers.hpp"
#include "topologies/wiring.hpp"

namespace steptime {
namespace {

PerProtocol<Duration> read_handover(Section section) {
  section.allow_only(protocols.names());
  PerProtocol<Duration> times;
  for (const Protocol protocol : all_protocols)
    times[protocol] = section.require(protocols.name(protocol)).quantity<Duration>();
  return times;
}

void read_ports(Section& section, const Value& kind, const Gpu& gpu, int gpus_per_node, Fabric& fabric) {
  const Bandwidth usual = fabric.is_pcie() ? gpu.pcie_bandwidth : gpu.link_bandwidth;
  fabric.mesh_size = std::max(gpu.mesh_size, gpus_per_node);
  const std::optional<Value> links = section.find("links");
  if (links && (fabric.is_pcie() || section.stated("bandwidth"))) {
    section.warn(links->message(fabric.is_pcie() ? "has no effect on PCIe" : "has no effect beside a bandwidth"));
  } else if (links) {
    fabric.bandwidth = gpu.one_link * links->integer(1, 1000);
    fabric.mesh_size = gpus_per_node;
    // A bridge can join two cards that otherwise have no NVLink.
    if (fabric.bandwidth > usual && (usual > Bandwidth() || gpus_per_node > 2)) {
      section.warn(links->message(fmt::format("is more than {} has; check the GPU", gpu.name)));
    }
    return;
  }
  if (usual == Bandwidth() && !section.peek("bandwidth")) {
    kind.fail(fmt::format(R"({} has no NVLink; use "pcie", or give the fabric a "bandwidth")", gpu.name));
  }
  fabric.bandwidth = read_bandwidth(section.get("bandwidth", exact_text(usual)));
}

}  // namespace

Medium read_medium(Section section, double usual_efficiency) {
  section.record_only_overrides();
  return {read_share(section.get("efficiency", usual_efficiency)), section.require("latency").quantity<Duration>(),
          read_handover(section.section("handover")), section.require("handover_growth").quantity<Duration>(),
          section.flag("allows_ll128", true)};
}

Fabric read_fabric(Section section, const Gpu& gpu, int gpus_per_node, bool is_ideal) {
  section.allow_only({"kind", "bandwidth", "links", "latency", "domain", "gpus_per_switch", "efficiency", "handover",
                      "handover_growth", "drift"});
  Fabric fabric;
  const Value kind = section.get("kind", gpus_per_node <= gpu.bridged_gpus ? "mesh" : gpu.usual_fabric);
  fabric.kind = kind.choice(fabric_kinds);
  if (is_ideal) section.inherit(transport_catalog().load("ideal"));
  section.inherit_preset(fabric_catalog(), kind, "kind");
  if (fabric.kind == FabricKind::cube_mesh && gpus_per_node > cube_mesh_gpus) {
    kind.fail(fmt::format("a cube-mesh joins at most {} GPUs, and a node has {}", cube_mesh_gpus, gpus_per_node));
  }
  read_ports(section, kind, gpu, gpus_per_node, fabric);
  fabric.medium = read_medium(section, gpu.link_efficiency);
  section.find("latency");
  if (fabric.kind == FabricKind::nvswitch && gpu.multicast_efficiency > 0) {
    fabric.multicast_efficiency = is_ideal ? 1 : gpu.multicast_efficiency;
  }

  section.record_only_overrides();
  const std::optional<Value> drift = section.find("drift");
  fabric.drift = drift ? drift->quantity<Duration>() : gpu.link_drift;
  fabric.gpus_per_switch = static_cast<int>(section.get("gpus_per_switch", Count{1}).integer(1, most_devices_per_node));
  if (const std::optional<Value> domain = section.peek("domain")) {
    const Count gpus = domain->integer(gpus_per_node, most_ranks);
    section.resolve("domain", gpus);
    fabric.nodes_per_domain = static_cast<int>(gpus) / gpus_per_node;
    if (gpus % gpus_per_node != 0)
      section.warn(domain->message("holds whole nodes, so it is " + counted(fabric.nodes_per_domain, "node")));
    if (fabric.nodes_per_domain > 1 && fabric.kind != FabricKind::nvswitch)
      domain->fail("only an nvswitch fabric spans nodes");
  }

  return fabric;
}

}  // namespace steptime
