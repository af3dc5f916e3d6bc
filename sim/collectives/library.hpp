// The costs and habits of the library that runs collectives, and what the scenario asks of it.
#pragma once

#include <optional>
#include <vector>

#include "sim/collectives/algorithms.hpp"

namespace steptime::sim {

struct ProtocolCosts {
  /// From the call until the first byte leaves.
  Duration launch;
  /// The share of a link's rate that is payload.
  double payload = 1;
  /// The largest piece that is sent on before the rest of its step has arrived.
  Bytes slice;
};

struct LibraryCosts {
  topologies::PerProtocol<ProtocolCosts> protocols;
  /// Otherwise a ring sends each step whole, as in the textbook.
  bool slices_rings = true;
  /// What each send adds, where the host launches every step of a Schedule.
  Duration step_launch;
  /// A ring's kernel ends by storing what it last received, which takes this share of a step on the fabric.
  double last_step = 0;
  /// The size of collective that pays half of the growth of handovers.
  Bytes growth_size;
  /// The share of a ring's rate that a tree reaches on the fabric.
  double tree_efficiency = 1;
  /// What NVLS adds to the launch.
  Duration multicast_launch;
  /// For each byte that a collective could put on the bus, compute beside it loses the time of this much memory
  /// traffic.
  double interference = 0;
};

enum class Fidelity { flow, message };
inline constexpr auto fidelities = vocabulary<Fidelity>("fidelity", "flow", "message");

struct CollectiveSettings {
  /// The preset that supplies `costs`.
  std::string library;
  /// It moves host buffers, so its machines need have no GPUs.
  bool on_hosts = false;
  /// Where these are not given, the quickest is chosen.
  std::optional<Algorithm> algorithm;
  std::optional<topologies::Protocol> protocol;
  Fidelity fidelity = Fidelity::flow;
  bool folding = true;
  LibraryCosts costs;
};

}  // namespace steptime::sim
