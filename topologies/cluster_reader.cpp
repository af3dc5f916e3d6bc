#include "topologies/cluster_reader.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "topologies/catalogs.hpp"
#include "topologies/gpu_reader.hpp"
#include "topologies/wiring.hpp"

namespace steptime {
namespace {

constexpr int most_devices_per_node = 128;

PerProtocol<Duration> read_handover(Section section) {
  section.allow_only(protocols.names());
  PerProtocol<Duration> times;
  for (const Protocol protocol : all_protocols) {
    times[protocol] = section.require(protocols.name(protocol)).quantity<Duration>();
  }
  return times;
}

Medium read_medium(Section section, double usual_efficiency = 1) {
  section.record_only_overrides();
  return {read_share(section.get("efficiency", usual_efficiency)), section.require("latency").quantity<Duration>(),
          read_handover(section.section("handover"))};
}

Network read_network(Section& section) {
  Section transport = section.section("transport", "preset");
  transport.allow_only({"preset", "efficiency", "handover", "software_limit"});
  Network network;
  network.transport = transport.inherit_preset(transport_catalog(), transport.get("preset", "infiniband"));
  transport.record_only_overrides();
  network.is_ideal = transport.flag("ideal", false);
  network.medium = read_medium(transport);
  network.medium.latency = section.get("latency", transport.require("latency").text()).quantity<Duration>();
  if (const auto limit = transport.find("software_limit")) network.software_limit = read_bandwidth(*limit);

  network.layout = section.get("layout", "rail").choice(layouts);
  if (network.layout != Layout::one_switch) {
    network.nodes_per_leaf = static_cast<int>(section.get("nodes_per_leaf", Count{32}).integer(1, 1024));
    network.oversubscription = section.get("oversubscription", 1.0).number(1, 1000);
  }
  return network;
}

Fabric read_fabric(Section section, const Gpu& gpu, int gpus_per_node, bool is_ideal) {
  section.allow_only({"kind", "bandwidth", "latency", "domain", "gpus_per_switch", "efficiency", "handover"});
  Fabric fabric;
  const Value kind = section.get("kind", gpu.usual_fabric);
  fabric.kind = kind.choice(fabric_kinds);
  if (is_ideal) section.inherit(transport_catalog().load("ideal"));
  section.inherit_preset(fabric_catalog(), kind, "kind");
  if (fabric.kind == FabricKind::cube_mesh && gpus_per_node > cube_mesh_gpus) {
    kind.fail(fmt::format("a cube-mesh joins at most {} GPUs, and a node has {}", cube_mesh_gpus, gpus_per_node));
  }

  const Bandwidth usual = fabric.is_pcie() ? gpu.pcie_bandwidth : gpu.link_bandwidth;
  if (usual == Bandwidth() && !section.peek("bandwidth")) {
    kind.fail(fmt::format(R"({} has no NVLink; use "pcie", or give the fabric a "bandwidth")", gpu.name));
  }
  fabric.bandwidth = read_bandwidth(section.get("bandwidth", exact_text(usual)));
  fabric.medium = read_medium(section, gpu.link_efficiency);
  if (const std::optional<Value> domain = section.find("domain")) {
    fabric.nodes_per_domain = static_cast<int>(domain->integer(gpus_per_node, most_ranks)) / gpus_per_node;
    if (fabric.nodes_per_domain > 1 && fabric.kind != FabricKind::nvswitch)
      domain->fail("only an nvswitch fabric spans nodes");
  }
  if (const auto shared = section.find("gpus_per_switch")) {
    fabric.gpus_per_switch = static_cast<int>(shared->integer(1, most_devices_per_node));
  }
  return fabric;
}

/// Part of a system's GPUs comes with that part of its NICs.
Count usual_nic_count(const Section& network, const std::string& system, int gpus_per_node) {
  const std::optional<Value> listed = network.peek("nics_per_node");
  if (!listed) return 1;
  const Count all_gpus =
      system_catalog().load(system).member("gpus_per_node").value().integer(1, most_devices_per_node);
  return divide_up(listed->integer(1, most_devices_per_node) * std::min<Count>(gpus_per_node, all_gpus), all_gpus);
}

std::vector<Nic> read_nics(Section& network, const Cluster& cluster, int gpus_per_node) {
  const Value count = network.stated("nics_per_node")
                          ? network.require("nics_per_node")
                          : network.resolve("nics_per_node", usual_nic_count(network, cluster.system, gpus_per_node));
  const std::optional<Value> rate = network.find("bandwidth");
  if (!rate) return {};
  std::vector<Nic> nics(count.integer(1, most_devices_per_node), {read_bandwidth(*rate)});
  const Bandwidth per_gpu = nics.front().nameplate * divide_up(length(nics), gpus_per_node);
  if (!cluster.is_ideal() && !rate->origin().built_in && per_gpu > cluster.gpu().pcie_bandwidth) {
    network.warn(rate->message(fmt::format("a GPU's {} of NICs is more than its PCIe slot carries ({})",
                                           to_text(per_gpu), to_text(cluster.gpu().pcie_bandwidth))));
  }
  return nics;
}

}  // namespace

Cluster read_cluster(Section& scenario) {
  if (!scenario.peek("cluster")) scenario.require("cluster", R"({"preset": "dgx-h100", "nodes": 2})");
  Section section = scenario.section("cluster", "preset");
  section.allow_only({"preset", "nodes", "gpus_per_node", "gpu", "host_memory", "fabric", "network"});
  Cluster cluster;
  if (const auto preset = section.peek("preset")) cluster.system = section.inherit_preset(system_catalog(), *preset);

  const Value nodes = section.get("nodes", Count{1});
  Node node{.gpus = static_cast<int>(section.get("gpus_per_node", Count{1}).integer(1, most_devices_per_node))};
  const Count node_count = nodes.integer(1, most_ranks);
  if (node_count * node.gpus > most_ranks)
    nodes.fail(fmt::format("more GPUs than the limit of {}", grouped_count(most_ranks)));
  cluster.gpu_kinds = {read_gpu(section)};
  if (const auto memory = section.find("host_memory")) memory->positive<Bytes>();

  Section network = section.section("network");
  if (section.peek("network")) {
    network.allow_only(
        {"transport", "nics_per_node", "bandwidth", "latency", "layout", "oversubscription", "nodes_per_leaf"});
    cluster.network = read_network(network);
    node.nics = read_nics(network, cluster, node.gpus);
    network.warn_of_unread("in this layout");
  }
  cluster.fabric = read_fabric(section.section("fabric", "kind"), cluster.gpu(), node.gpus, cluster.is_ideal());
  cluster.pcie = read_medium(Section({cluster.is_ideal() ? transport_catalog().load("ideal")
                                                         : fabric_catalog().load("pcie").member("to_nics").value()}));
  cluster.nodes.assign(node_count, node);

  if (cluster.spans_fabrics() && !cluster.network) {
    section.require("network", R"({"transport": "infiniband", "nics_per_node": 8, "bandwidth": "400 Gbit/s"})");
  }
  if (cluster.spans_fabrics()) network.require("bandwidth", R"("400 Gbit/s")");
  return cluster;
}

}  // namespace steptime
