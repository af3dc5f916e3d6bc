// What a search may change, and what it must keep.
#pragma once

#include <string>
#include <vector>

#include "frameworks/load.hpp"

namespace steptime::planning {

/// A longer pipeline is tried only if it divides the layers.
inline constexpr Count max_uneven_stages = 16;

/// One way that a framework can run, from the `search` of its preset.
struct Approach {
  std::string strategy;
  /// What is worth setting under it, as assignments.
  std::vector<std::string> settings;
  bool has_shard_groups = false;
  bool has_model_parallelism = false;
  bool needs_pipeline = false;
  bool has_no_pipeline = false;
};

struct FrameworkOptions {
  std::string name;
  std::vector<Approach> approaches;
  /// As JSON or text.
  std::vector<std::string> recomputations;
};

struct SearchTerms {
  /// Without the keys that were freed.
  Settings settings;
  /// The same on the plainest layout, for its model and cluster.
  sim::Scenario plain;
  Count global_batch = 1;
  std::vector<FrameworkOptions> frameworks;
  /// The searched keys that the scenario states.
  std::vector<std::string> pinned;
  std::vector<std::string> notes;

  /// Throws InputError if its software cannot run it, unless the user chose both the program and what that lacks.
  void check_runs(const sim::Scenario& scenario) const;
  /// The value of a pinned count, or else `options`.
  std::vector<Count> choices(const KeyBase& key, std::vector<Count> options) const;
};

/// What undoes any layout and batch, so that a scenario reads whatever its count of GPUs.
std::vector<std::string> plainest_layout();
/// The scenario on that layout.
sim::Scenario read_plainly(const Settings& settings);
/// `free` names keys, by their paths or last words, or is "all". Throws InputError.
SearchTerms settle_terms(const Settings& settings, const std::vector<std::string>& free);

}  // namespace steptime::planning
