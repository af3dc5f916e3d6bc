// What a job runs on, as a scenario describes it. Topology turns this into a graph.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/hashing.hpp"
#include "topologies/gpu.hpp"
#include "topologies/protocol.hpp"

namespace steptime::topologies {

/// What a kind of cable delivers.
struct Medium {
  /// The share of the nameplate rate that carries data.
  double efficiency = 1;
  /// The latency of one cable.
  Duration latency;
  /// The software's time to hand over one message, however many cables it crosses.
  PerProtocol<Duration> handover;
  /// What a large collective adds to `handover`, as it outgrows the paths for short messages.
  Duration handover_growth;
  /// LL128 needs 128-byte stores to arrive whole and in order.
  bool allows_ll128 = true;
};

enum class FabricKind { nvswitch, mesh, cube_mesh, pcie, pcie_no_p2p };
inline constexpr auto fabric_kinds =
    vocabulary<FabricKind>("fabric", "nvswitch", "mesh", "cube-mesh", "pcie", "pcie-no-p2p");

/// What joins the GPUs of a node, or of a multi-node NVLink domain.
struct Fabric {
  FabricKind kind = FabricKind::nvswitch;
  /// The bandwidth of all of one GPU's ports together.
  Bandwidth bandwidth;
  Medium medium;
  /// NCCL's channels finish out of step. The last is late by sqrt(drift * the transfer's time on the fabric).
  Duration drift;
  /// The share of `bandwidth` that NVLS reaches, where the switch reduces and multicasts. It is zero without NVLS.
  double multicast_efficiency = 0;
  /// The GPUs among which a mesh divides the ports.
  int mesh_size = 2;
  int nodes_per_domain = 1;
  /// The number of GPUs behind one PCIe switch, which share its cable to the host.
  int gpus_per_switch = 1;
  /// On PCIe, NVLink bridges join each run of this many GPUs in a mesh.
  int bridged = 1;
  /// The nameplate bandwidth of one GPU's bridges together.
  Bandwidth bridge_bandwidth;
  /// On PCIe, the switches are divided evenly among this many CPU sockets.
  int sockets = 1;
  Bandwidth socket_bandwidth;

  bool is_pcie() const { return kind == FabricKind::pcie || kind == FabricKind::pcie_no_p2p; }
};

enum class Layout { rail, fat_tree, one_switch, listed };
inline constexpr auto layouts = vocabulary<Layout>("layout", "rail", "fat-tree", "switch", "listed");

enum class Routing { adaptive, ecmp };
inline constexpr auto routings = vocabulary<Routing>("routing", "adaptive", "ecmp");

/// One switch, or a tier of switches that all have the same children.
struct NetworkSwitch {
  std::string name;
  std::optional<int> parent;
  /// The capacity towards the parent, counted in cables of the default NIC's rate.
  double uplinks = 0;
};

struct Network {
  std::string transport;
  /// An ideal network has no overhead of any kind, and removes the overheads inside the nodes too.
  bool is_ideal = false;
  Medium medium;
  /// The max rate that the host's software can push through one NIC.
  std::optional<Bandwidth> software_limit;
  /// The share of the NICs' rate that NCCL's trees reach.
  double tree_efficiency = 1;
  /// The share of a tree's rate that is left when two children send to a parent at once, as they do beyond two nodes.
  double incast_efficiency = 1;
  /// The NICs of a node that has no override, each of which has the nameplate rate `bandwidth`.
  int nics_per_node = 1;
  Bandwidth bandwidth;

  Layout layout = Layout::rail;
  Routing routing = Routing::adaptive;
  Seed seed = 0;
  double oversubscription = 1;
  double core_oversubscription = 1;
  int nodes_per_leaf = 1;
  /// The nodes of one pod. It is set only for a tree of three levels.
  std::optional<int> nodes_per_pod;
  // These two are filled only for a listed layout.
  std::vector<NetworkSwitch> switches;
  std::vector<int> leaf_of_slot;
};

struct Nic {
  Bandwidth nameplate;
  double slowdown = 1;

  auto operator<=>(const Nic&) const = default;
};

struct Node {
  /// The node's position in the cluster, which decides its leaf switch and its NVLink domain.
  int slot = 0;
  int gpus = 1;
  /// An index into Cluster::gpu_kinds.
  int gpu_kind = 0;
  std::vector<Nic> nics;
};

struct Cluster {
  std::vector<Gpu> gpu_kinds;
  /// The nodes that the job uses, in the order of their ranks.
  std::vector<Node> nodes;
  /// The host names, indexed by slot. The list is empty if the hosts have no names.
  std::vector<std::string> hosts;
  Fabric fabric;
  /// PCIe between GPUs and NICs, for nodes whose fabric is not itself PCIe.
  Medium pcie;
  std::optional<Network> network;
  /// The host memory of each node, if it is known.
  std::optional<Bytes> host_memory;

  /// Returns the GPU of the nodes that have no override.
  const Gpu& gpu() const { return gpu_kinds.front(); }
  bool is_ideal() const { return network && network->is_ideal; }
  /// Nodes on one NVLink domain share a fabric.
  int domain_of(const Node& node) const { return node.slot / fabric.nodes_per_domain; }
  bool spans_fabrics() const;
  int ranks() const;
  /// Returns the node's host name, or else a name such as "node 3".
  std::string node_name(int node) const;
};

}  // namespace steptime::topologies
