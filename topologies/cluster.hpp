// What a job runs on, as a scenario describes it. Topology turns this into a graph.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/hashing.hpp"
#include "topologies/gpu.hpp"
#include "topologies/protocol.hpp"

namespace steptime {

using Rank = int;

/// What a kind of cable delivers.
struct Medium {
  /// The share of the nameplate rate that carries data.
  double efficiency = 1;
  /// Per cable.
  Duration latency;
  /// The software's time to hand over one message, however many cables it crosses.
  PerProtocol<Duration> handover;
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
  int nodes_per_domain = 1;
  /// GPUs behind one PCIe switch, which share its cable to the host.
  int gpus_per_switch = 1;

  bool is_pcie() const { return kind == FabricKind::pcie || kind == FabricKind::pcie_no_p2p; }
};

enum class Layout { rail, one_switch };
inline constexpr auto layouts = vocabulary<Layout>("layout", "rail", "switch");

struct Network {
  std::string transport;
  /// No overhead of any kind, inside the nodes too.
  bool is_ideal = false;
  Medium medium;
  /// The most that the host's software can push through one NIC.
  std::optional<Bandwidth> software_limit;
  Layout layout = Layout::rail;
  int nodes_per_leaf = 1;
  double oversubscription = 1;
};

struct Nic {
  Bandwidth nameplate;
  double slowdown = 1;
};

struct Node {
  int gpus = 1;
  /// An index into Cluster::gpu_kinds.
  int gpu_kind = 0;
  std::vector<Nic> nics;
};

struct Cluster {
  /// The system's preset, if any.
  std::string system;
  std::vector<Gpu> gpu_kinds;
  /// In the order of their ranks.
  std::vector<Node> nodes;
  Fabric fabric;
  /// PCIe where it is not the fabric: between GPUs and NICs.
  Medium pcie;
  std::optional<Network> network;

  /// The GPU of every node that does not differ.
  const Gpu& gpu() const { return gpu_kinds.front(); }
  bool is_ideal() const { return network && network->is_ideal; }
  bool spans_fabrics() const { return length(nodes) > fabric.nodes_per_domain; }

  int ranks() const {
    int total = 0;
    for (const Node& node : nodes) total += node.gpus;
    return total;
  }
};

}  // namespace steptime
