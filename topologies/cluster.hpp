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
  /// Per cable.
  Duration latency;
  /// The software's time to hand over one message, however many cables it crosses.
  PerProtocol<Duration> handover;
  /// What a large collective adds to that, as it outgrows the paths for short messages.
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
  /// All of one GPU's ports together.
  Bandwidth bandwidth;
  Medium medium;
  /// Channels finish out of step, the last by the square root of this times the transfer's time.
  Duration drift;
  /// The share of `bandwidth` that a switch reaches when it adds and multicasts; zero if it cannot.
  double multicast_efficiency = 0;
  /// The GPUs among which a mesh divides the ports.
  int mesh_size = 2;
  int nodes_per_domain = 1;
  /// GPUs behind one PCIe switch, which share its cable to the host.
  int gpus_per_switch = 1;

  bool is_pcie() const { return kind == FabricKind::pcie || kind == FabricKind::pcie_no_p2p; }
};

enum class Layout { rail, fat_tree, one_switch, listed };
inline constexpr auto layouts = vocabulary<Layout>("layout", "rail", "fat-tree", "switch", "listed");

enum class Routing { adaptive, ecmp };
inline constexpr auto routings = vocabulary<Routing>("routing", "adaptive", "ecmp");

/// One switch, or a tier of switches that all have the same ones below them.
struct NetworkSwitch {
  std::string name;
  std::optional<int> parent;
  /// Counted in cables of the usual NIC's rate.
  double uplinks = 0;
};

struct Network {
  std::string transport;
  /// No overhead of any kind, inside the nodes too.
  bool is_ideal = false;
  Medium medium;
  /// The most that the host's software can push through one NIC.
  std::optional<Bandwidth> software_limit;
  /// The share of the NICs' rate that NCCL's trees reach.
  double tree_efficiency = 1;
  /// The share of that which is left when two children send to a parent at once, as they do beyond two nodes.
  double incast_efficiency = 1;
  /// Of a node that does not differ.
  int nics_per_node = 1;
  Bandwidth bandwidth;

  Layout layout = Layout::rail;
  Routing routing = Routing::adaptive;
  Seed seed = 0;
  double oversubscription = 1;
  double core_oversubscription = 1;
  int nodes_per_leaf = 1;
  /// Given only for three levels.
  std::optional<int> nodes_per_pod;
  // Given only for a listed layout.
  std::vector<NetworkSwitch> switches;
  std::vector<int> leaf_of_slot;
};

struct Nic {
  Bandwidth nameplate;
  double slowdown = 1;
};

struct Node {
  /// Where it stands in the cluster, which decides its leaf and its NVLink domain.
  int slot = 0;
  int gpus = 1;
  /// An index into Cluster::gpu_kinds.
  int gpu_kind = 0;
  std::vector<Nic> nics;
};

struct Cluster {
  std::vector<Gpu> gpu_kinds;
  /// The job's, in the order of their ranks.
  std::vector<Node> nodes;
  /// By slot, if the hosts have names.
  std::vector<std::string> hosts;
  Fabric fabric;
  /// PCIe where it is not the fabric: between GPUs and NICs.
  Medium pcie;
  std::optional<Network> network;
  /// Of each node, if it is known.
  std::optional<Bytes> host_memory;

  /// The GPU of every node that does not differ.
  const Gpu& gpu() const { return gpu_kinds.front(); }
  bool is_ideal() const { return network && network->is_ideal; }
  /// Nodes on one NVLink domain share a fabric.
  int domain_of(const Node& node) const { return node.slot / fabric.nodes_per_domain; }
  bool spans_fabrics() const;
  int ranks() const;
  /// Its host's name, or else "node 3".
  std::string node_name(int node) const;
};

}  // namespace steptime::topologies
