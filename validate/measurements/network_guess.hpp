// Guesses a network for sweeps that do not describe theirs: the slowest common one that could have carried them.
#pragma once

#include "core/settings.hpp"
#include "validate/measurements/measurement.hpp"

namespace steptime::validate {

struct UnexplainedSweep {
  /// The sweep's scenario, which lacks a network.
  Settings settings;
  Operation operation;
  Point largest;
};

/// If this GPU comes in racks that are one NVLink domain, and a sweep was too quick for such a rack's NICs, returns a
/// scenario that has only `cluster.preset`.
std::optional<Value> guess_rack(const std::vector<UnexplainedSweep>& sweeps, std::string_view gpu);
/// Returns a scenario that has only `cluster.network`. All the sweeps must be from the same kind of node. `transport`
/// may be empty.
Value guess_network(const std::vector<UnexplainedSweep>& sweeps, int gpus_per_node, const std::string& transport);

}  // namespace steptime::validate
