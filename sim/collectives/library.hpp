// The costs and habits of the library that runs collectives, and what the scenario asks of it.
#pragma once

#include <optional>

#include "sim/collectives/algorithms.hpp"

namespace steptime {

struct ProtocolCosts {
  /// From the call until the first byte leaves.
  Duration launch;
  /// The share of a link's rate that is payload.
  double payload = 1;
  /// The largest piece that a pipeline forwards.
  Bytes largest_slice;
};

struct CollectiveSettings {
  /// Where these are not given, the quickest is chosen.
  std::optional<Algorithm> algorithm;
  std::optional<Protocol> protocol;
  bool folding = true;
  PerProtocol<ProtocolCosts> costs;
};

}  // namespace steptime
