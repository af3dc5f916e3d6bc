#include "topologies/cluster_reader.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "topologies/catalogs.hpp"
#include "topologies/part_readers.hpp"
#include "topologies/wiring.hpp"

namespace steptime::topologies {
namespace {

/// Inherits the cluster's file or the system's preset. Returns the preset's GPUs per node, if there is a preset.
std::optional<int> inherit_system(Section& section) {
  const ClusterKeys& keys = cluster_keys();
  std::optional<Value> name = section.peek(keys.preset);
  if (name && name->is_text() && name->text().ends_with(".json")) {
    const Value file = Value::from_file(name->file_path(), section.files());
    section.inherit(file);
    name = file.member("preset");
  }
  if (!name) return std::nullopt;
  const Catalog catalog = system_catalog();
  return keys.gpus_per_node.parse(catalog.load(section.inherit_preset(catalog, *name)).member("gpus_per_node").value());
}

void warn_of_narrow_slot(Section& network, const Cluster& cluster, int gpus_per_node) {
  const Bandwidth per_gpu = cluster.network->bandwidth * divide_up(cluster.network->nics_per_node, gpus_per_node);
  if (cluster.is_ideal() || !network.stated("bandwidth") || per_gpu <= cluster.gpu().pcie_bandwidth) return;
  network.warn(network.peek("bandwidth")
                   ->warning(fmt::format("a GPU's {} of NICs is more than its PCIe slot carries ({})", to_text(per_gpu),
                                         to_text(cluster.gpu().pcie_bandwidth))));
}

void read_override(Section section, Cluster& cluster) {
  const OverrideKeys& keys = cluster_keys().overrides;
  const std::vector<int> chosen = read_node_choice(section.get(keys.nodes), cluster);
  const std::optional<Value> gpu = section.peek(keys.gpu);
  if (gpu) {
    cluster.gpu_kinds.push_back(read_gpu(section, keys.gpu));
    if (cluster.gpu_kinds.back().multicast_efficiency == 0) cluster.fabric.multicast_efficiency = 0;
    if (!cluster.fabric.is_pcie() && cluster.gpu_kinds.back().link_bandwidth == Bandwidth() &&
        cluster.gpu().link_bandwidth > Bandwidth()) {
      gpu->fail(R"(this GPU has no NVLink, and all nodes have one kind of fabric; make that "pcie")");
    }
  }
  const int max_gpus = cluster.fabric.kind == FabricKind::cube_mesh ? cube_mesh_gpus : max_devices_per_node;
  for (const int index : chosen) {
    Node& node = cluster.nodes[index];
    if (gpu) node.gpu_kind = length(cluster.gpu_kinds) - 1;
    if (const auto gpus = section.peek(keys.gpus_per_node)) node.gpus = static_cast<int>(gpus->integer(1, max_gpus));
    if (const auto nics = section.peek(keys.nics_per_node))
      node.nics.resize(keys.nics_per_node.parse(*nics), Nic(node.nics.front()));
    if (const auto rate = section.peek(keys.bandwidth))
      node.nics.assign(node.nics.size(), {keys.bandwidth.parse(*rate)});
  }
}

void read_nodes(Section& section, int gpus_per_node, Seed seed, Cluster& cluster) {
  const ClusterKeys& keys = cluster_keys();
  const std::vector<int> slots = read_placement(section, cluster.hosts, seed);
  const auto check_size = [&](Count ranks) {
    if (ranks > max_ranks) section.require(keys.nodes).fail("more GPUs than the limit of " + grouped_count(max_ranks));
  };
  check_size(Count{gpus_per_node} * length(slots));
  const std::optional<Network>& network = cluster.network;
  const std::vector<Nic> nics =
      network ? std::vector<Nic>(network->nics_per_node, {network->bandwidth}) : std::vector<Nic>(1);
  for (const int slot : slots)
    cluster.nodes.push_back({.slot = slot, .gpus = gpus_per_node, .gpu_kind = 0, .nics = nics});
  if (const std::optional<Value> overrides = section.find(keys.overrides)) {
    for (const Value& entry : overrides->elements()) read_override(section.entry(keys.overrides, entry), cluster);
  }
  check_size(cluster.ranks());
}

/// Gives each GPU its share of the host's cores and of the cables to the host.
void share_host(std::optional<int> stated_cores, int gpus_per_node, Cluster& cluster) {
  const Value host = generation_catalog().load("common").member("host").value();
  const auto count = [&](std::string_view key) { return static_cast<int>(host.member(key).value().integer(1, 1024)); };
  const auto rate = [&](std::string_view key) { return host.member(key).value().bandwidth(); };
  const int cores = stated_cores.value_or(std::max(count("min_cores"), count("cores_per_gpu") * gpus_per_node));
  for (Gpu& gpu : cluster.gpu_kinds) {
    if (gpu.host_bandwidth == Bandwidth())
      gpu.host_bandwidth = std::min(rate("core_bandwidth") * cores / gpus_per_node, rate("max_bandwidth"));
    gpu.gpus_per_switch = std::min(cluster.fabric.gpus_per_switch, gpus_per_node);
    gpu.collectives_cross_slot = cluster.fabric.is_pcie() && gpus_per_node > cluster.fabric.bridged;
  }
}

}  // namespace

std::vector<int> read_node_choice(const Value& value, const Cluster& cluster) {
  std::vector<std::string> names;
  for (int node = 0; !cluster.hosts.empty() && node < length(cluster.nodes); ++node)
    names.push_back(cluster.node_name(node));
  return read_indices(value, names, length(cluster.nodes));
}

const ClusterKeys& cluster_keys() {
  static const ClusterKeys keys;
  return keys;
}

const Key<Count>& seed_key() {
  static const Key<Count> key(nullptr, "seed", large_integers(0, Count{1} << 53), 0,
                              "Decides a scattered placement, ECMP's paths and random faults.");
  return key;
}

Seed read_seed(Section& scenario) { return scenario.read(seed_key()); }

Cluster read_cluster(Section& scenario, Seed seed) {
  const ClusterKeys& keys = cluster_keys();
  Section section = scenario.section(keys);
  const std::optional<int> system_gpus = inherit_system(section);

  const int gpus_per_node = section.read(keys.gpus_per_node, Count{1});
  Cluster cluster{{read_gpu(section, keys.gpu)}};
  if (const auto slot = section.read_optional(keys.pcie_bandwidth)) cluster.gpu_kinds.front().pcie_bandwidth = *slot;
  cluster.host_memory = section.read_optional(keys.host_memory);
  if (const auto hosts = section.find(keys.hosts)) cluster.hosts = read_hosts(*hosts);

  Section network = section.section(keys.network);
  if (section.peek(keys.network)) {
    cluster.network = read_network(network, std::min(1.0, real(gpus_per_node) / system_gpus.value_or(gpus_per_node)));
    cluster.network->seed = seed;
    if (cluster.network->layout == Layout::listed) {
      read_switches(network, network.require("switches", R"([{"name": "leaf0", "hosts": "gpu[01-16]"}])"),
                    cluster.hosts, *cluster.network);
    }
    warn_of_narrow_slot(network, cluster, gpus_per_node);
  }
  cluster.fabric = read_fabric(section.section(keys.fabric), cluster.gpu(), gpus_per_node, cluster.is_ideal());
  cluster.pcie = read_medium(Section({cluster.is_ideal() ? transport_catalog().load("ideal")
                                                         : fabric_catalog().load("pcie").member("to_nics").value()}),
                             keys.fabric);
  if (const auto share = section.read_optional(keys.pcie_efficiency)) cluster.pcie.efficiency = *share;
  read_nodes(section, gpus_per_node, seed, cluster);
  share_host(section.read_optional(keys.host_cores), gpus_per_node, cluster);

  if (cluster.network)
    read_layout(network, std::ranges::max(cluster.nodes, {}, &Node::slot).slot + 1, *cluster.network);
  if (cluster.spans_fabrics()) {
    if (!cluster.network)
      section.require(keys.network, R"({"transport": "infiniband", "nics_per_node": 8, "bandwidth": "400 Gbit/s"})");
    network.get(keys.network.bandwidth);
  }
  return cluster;
}

}  // namespace steptime::topologies
