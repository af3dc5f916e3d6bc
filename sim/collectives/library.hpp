// The costs and defaults of the library that runs collectives, and what the scenario asks of it.
#pragma once

#include <optional>
#include <vector>

#include "sim/collectives/algorithms.hpp"

namespace steptime::sim {

struct ProtocolCosts {
  /// The time from the call until the first byte leaves.
  Duration launch;
  /// The share of a link's rate that is payload.
  double payload = 1;
  /// The largest piece that is sent on before the rest of its step has arrived.
  Bytes slice;
};

struct LibraryCosts {
  topologies::PerProtocol<ProtocolCosts> protocols;
  /// Whether a ring pipelines its steps in slices. If false, it sends each step whole, as in the textbook.
  bool slices_rings = true;
  /// If false, a reduce-scatter runs as an all-reduce of the whole buffer, of which each rank keeps its own block.
  bool has_reduce_scatter = true;
  /// The time that each send adds, if the host launches every step of a Schedule.
  Duration step_launch;
  /// A ring's kernel ends by storing what it last received, which takes this share of a step on the fabric.
  double last_step = 0;
  /// The collective size at which a hop pays half of Medium::handover_growth.
  Bytes growth_size;
  /// The share of a ring's rate that a tree reaches on the fabric.
  double tree_efficiency = 1;
  /// The share of a ring's rate that direct sends reach on the fabric, as in an all-to-all.
  double direct_efficiency = 1;
  /// The time that NVLS adds to the launch.
  Duration multicast_launch;
  /// For each byte that a collective could put on the bus, compute beside it loses the time of this much memory
  /// traffic.
  double interference = 0;
};

/// The GPU memory that a library takes for itself. sim/memory/communicator_memory.hpp has the equations.
struct LibraryBuffers {
  // These are for the collectives of one communicator on NVLink, with two ranks and with more.
  Bytes pair;
  Bytes group;
  /// For sending to one peer and receiving from it, on one channel.
  Bytes connection;
};

enum class Fidelity { flow, message };
inline constexpr auto fidelities = vocabulary<Fidelity>("fidelity", "flow", "message");

struct CollectiveSettings {
  /// The preset that supplies `costs`.
  std::string library;
  /// Whether the library moves host buffers, so that its machines need no GPUs.
  bool on_hosts = false;
  /// If the algorithm or the protocol is absent, the quickest is chosen.
  std::optional<Algorithm> algorithm;
  std::optional<topologies::Protocol> protocol;
  Fidelity fidelity = Fidelity::flow;
  bool folding = true;
  LibraryCosts costs;
  LibraryBuffers buffers;
};

}  // namespace steptime::sim
