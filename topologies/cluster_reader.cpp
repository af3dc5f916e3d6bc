#include "topologies/cluster_reader.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "topologies/catalogs.hpp"
#include "topologies/part_readers.hpp"
#include "topologies/wiring.hpp"

namespace steptime {
namespace {

int read_device_count(const Value& value) { return static_cast<int>(value.integer(1, most_devices_per_node)); }

/// Inherits the cluster's file or the system's preset, and returns the GPUs that one of its nodes has.
std::optional<int> inherit_system(Section& section) {
  std::optional<Value> name = section.peek("preset");
  if (name && name->is_text() && name->text().ends_with(".json")) {
    const Value file = Value::from_file(name->file_path());
    section.inherit(file);
    name = file.member("preset");
  }
  if (!name) return std::nullopt;
  const Catalog catalog = system_catalog();
  return read_device_count(catalog.load(section.inherit_preset(catalog, *name)).member("gpus_per_node").value());
}

void warn_of_narrow_slot(Section& network, const Cluster& cluster, int gpus_per_node) {
  const Bandwidth per_gpu = cluster.network->bandwidth * divide_up(cluster.network->nics_per_node, gpus_per_node);
  if (cluster.is_ideal() || !network.stated("bandwidth") || per_gpu <= cluster.gpu().pcie_bandwidth) return;
  network.warn(network.peek("bandwidth")
                   ->message(fmt::format("a GPU's {} of NICs is more than its PCIe slot carries ({})", to_text(per_gpu),
                                         to_text(cluster.gpu().pcie_bandwidth))));
}

void read_override(const Value& entry, Cluster& cluster) {
  Section section({entry});
  section.allow_only({"nodes", "gpu", "gpus_per_node", "nics_per_node", "bandwidth"});
  const std::vector<int> chosen = read_node_choice(section.require("nodes", "[3, 4]"), cluster);
  const std::optional<Value> gpu = section.peek("gpu");
  if (gpu) {
    cluster.gpu_kinds.push_back(read_gpu(section));
    if (cluster.gpu_kinds.back().multicast_efficiency == 0) cluster.fabric.multicast_efficiency = 0;
    if (!cluster.fabric.is_pcie() && cluster.gpu_kinds.back().link_bandwidth == Bandwidth() &&
        cluster.gpu().link_bandwidth > Bandwidth()) {
      gpu->fail(R"(this GPU has no NVLink, and all nodes have one kind of fabric; make that "pcie")");
    }
  }
  const int most_gpus = cluster.fabric.kind == FabricKind::cube_mesh ? cube_mesh_gpus : most_devices_per_node;
  for (const int index : chosen) {
    Node& node = cluster.nodes[index];
    if (gpu) node.gpu_kind = length(cluster.gpu_kinds) - 1;
    if (const auto gpus = section.peek("gpus_per_node")) node.gpus = static_cast<int>(gpus->integer(1, most_gpus));
    if (const auto nics = section.peek("nics_per_node"))
      node.nics.resize(read_device_count(*nics), Nic(node.nics.front()));
    if (const auto rate = section.peek("bandwidth")) node.nics.assign(node.nics.size(), {read_bandwidth(*rate)});
  }
}

void read_nodes(Section& section, int gpus_per_node, Seed seed, Cluster& cluster) {
  const std::vector<int> slots = read_placement(section, cluster.hosts, seed);
  const auto check_size = [&](Count ranks) {
    if (ranks > most_ranks) section.require("nodes").fail("more GPUs than the limit of " + grouped_count(most_ranks));
  };
  check_size(Count{gpus_per_node} * length(slots));
  const std::optional<Network>& network = cluster.network;
  const std::vector<Nic> nics =
      network ? std::vector<Nic>(network->nics_per_node, {network->bandwidth}) : std::vector<Nic>(1);
  for (const int slot : slots) cluster.nodes.push_back({slot, gpus_per_node, 0, nics});
  if (const std::optional<Value> overrides = section.find("overrides")) {
    for (const Value& entry : overrides->elements()) read_override(entry, cluster);
  }
  check_size(cluster.ranks());
}

}  // namespace

std::vector<int> read_node_choice(const Value& value, const Cluster& cluster) {
  std::vector<std::string> names;
  for (int node = 0; !cluster.hosts.empty() && node < length(cluster.nodes); ++node)
    names.push_back(cluster.node_name(node));
  return read_indices(value, names, length(cluster.nodes));
}

Names cluster_keys() {
  return {"preset",      "nodes",  "gpus_per_node", "gpu",   "pcie_bandwidth", "pcie_efficiency",
          "host_memory", "fabric", "network",       "hosts", "placement",      "overrides"};
}

Seed read_seed(Section& scenario) { return scenario.get("seed", Count{0}).integer(0, Count{1} << 53); }

Cluster read_cluster(Section& scenario, Seed seed) {
  if (!scenario.peek("cluster")) scenario.require("cluster", R"({"preset": "dgx-h100", "nodes": 2})");
  Section section = scenario.section("cluster", "preset");
  const std::optional<int> system_gpus = inherit_system(section);
  section.allow_only(cluster_keys());

  const int gpus_per_node = read_device_count(section.get("gpus_per_node", Count{1}));
  Cluster cluster{{read_gpu(section)}};
  if (const auto slot = section.find("pcie_bandwidth"))
    cluster.gpu_kinds.front().pcie_bandwidth = read_bandwidth(*slot);
  if (const auto memory = section.find("host_memory")) cluster.host_memory = memory->positive<Bytes>();
  if (const auto hosts = section.find("hosts")) cluster.hosts = read_hosts(*hosts);

  Section network = section.section("network");
  if (section.peek("network")) {
    cluster.network = read_network(network, std::min(1.0, real(gpus_per_node) / system_gpus.value_or(gpus_per_node)));
    cluster.network->seed = seed;
    if (cluster.network->layout == Layout::listed) {
      read_switches(network.require("switches", R"([{"name": "leaf0", "hosts": "gpu[01-16]"}])"), cluster.hosts,
                    *cluster.network);
    }
    warn_of_narrow_slot(network, cluster, gpus_per_node);
  }
  cluster.fabric = read_fabric(section.section("fabric", "kind"), cluster.gpu(), gpus_per_node, cluster.is_ideal());
  cluster.pcie = read_medium(Section({cluster.is_ideal() ? transport_catalog().load("ideal")
                                                         : fabric_catalog().load("pcie").member("to_nics").value()}));
  if (const auto share = section.find("pcie_efficiency")) cluster.pcie.efficiency = read_share(*share);
  read_nodes(section, gpus_per_node, seed, cluster);

  if (cluster.network)
    read_layout(network, std::ranges::max(cluster.nodes, {}, &Node::slot).slot + 1, *cluster.network);
  if (cluster.spans_fabrics()) {
    if (!cluster.network)
      section.require("network", R"({"transport": "infiniband", "nics_per_node": 8, "bandwidth": "400 Gbit/s"})");
    network.require("bandwidth", R"("400 Gbit/s")");
  }
  return cluster;
}

}  // namespace steptime
