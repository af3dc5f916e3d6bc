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
  /// The assignments that are worth making under this strategy.
  std::vector<std::string> settings;
  bool has_shard_groups = false;
  /// Tensor and context parallelism, and pipelines.
  bool has_model_parallelism = false;
  bool has_expert_parallelism = false;
  bool needs_pipeline = false;
  bool has_no_pipeline = false;
};

struct FrameworkOptions {
  std::string name;
  std::vector<Approach> approaches;
  /// The values of `training.recompute` to try, as JSON or text, from the cheapest to the one that saves most.
  std::vector<std::string> recomputations;
  /// Further ways to save activations' memory, each as one assignment.
  std::vector<std::string> savings;
  /// Assignments that change only how the same work is done. Each is kept where it makes the passes quicker.
  std::vector<std::string> tunings;
  std::vector<std::string> schedules;
  bool overlaps_experts = false;
};

struct SearchTerms {
  /// The scenario's settings, without the keys that were freed.
  Settings settings;
  /// Those settings read on the plainest layout, which gives the model and the cluster.
  sim::Scenario plain;
  Count global_batch = 1;
  /// The format of the master weights in the scenario as written, which no plan may lower.
  NumberFormat master = NumberFormat::fp32;
  /// The scenario leaves the stages free, but states a key that means nothing without a pipeline.
  bool needs_pipeline = false;
  std::vector<FrameworkOptions> frameworks;
  /// The searched keys that the scenario states.
  std::vector<std::string> pinned;
  std::vector<std::string> notes;

  /// Whether the scenario settles both the framework and the strategy. Its author then knows best what degrees they run
  /// at.
  bool pins_strategy() const;
  /// Throws InputError if the scenario uses a feature that its software lacks, unless the user stated both that feature
  /// and the software or framework.
  void check_runs(const sim::Scenario& scenario) const;
  /// Returns the value of `key` alone if the scenario states it, and otherwise `options`.
  std::vector<Count> choices(const KeyBase& key, std::vector<Count> options) const;
};

/// Returns the assignments that undo any layout and batch, so that a scenario can be read at any count of GPUs.
std::vector<std::string> plainest_layout();
/// Applies plainest_layout(), and drops an offload that only another strategy than the default could run.
Settings plain_settings(const Settings& settings);
inline sim::Scenario read_plainly(const Settings& settings) {
  return frameworks::load_scenario(plain_settings(settings));
}
/// `free` names keys, by their paths or last words, or is "all". Throws InputError.
SearchTerms settle_terms(const Settings& settings, const std::vector<std::string>& free);

/// The batch that the scenario implies is written out, so that it stays when the cluster changes.
Settings with_fixed_batch(const SearchTerms& terms);
/// Returns the cluster's per-node overrides, which may be in the scenario or in a cluster's file.
std::optional<Value> node_overrides(const Settings& settings);

/// Whether the scenario's model runs at micro-batches of this size. Only a captured one may not.
bool runs_at(const sim::Scenario& scenario, Count samples);

}  // namespace steptime::planning
