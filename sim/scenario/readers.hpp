// The readers of a scenario's parts.
#pragma once

#include "core/section.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::sim {

/// What reading `parallel` gives. The framework's preset supplies defaults to other parts too.
struct ParallelReading {
  Parallelism parallel;
  models::TensorParallel tensor_parallel;
  Value framework_preset;
  models::ContextExchange context_exchange = models::ContextExchange::ring;
  /// Only the dispatch is set.
  models::ExpertWork experts;
};

/// Reads the keys of `parallel` that lay out experts, once the mesh has its shard axis.
void read_expert_layout(Section& section, const models::Model& model, const topologies::Cluster& cluster,
                        ParallelReading& reading);
/// Reads the keys of `training` that say how experts run.
void read_expert_work(Section& section, const models::Model& model, const Parallelism& parallel,
                      models::Workload& workload);

ParallelReading read_parallelism(Section& scenario, const Software& software, const models::Model& model,
                                 const topologies::Cluster& cluster);
/// Reads how the ranks divide among the four parallelisms. `section` is `parallel`.
void read_layout(Section& section, const models::Model& model, int ranks, Parallelism& parallel,
                 models::TensorParallel& tensor_parallel);
Training read_training(Section& scenario, const Software& software, const models::Model& model,
                       const topologies::Cluster& cluster, const ParallelReading& parallelism);
/// Gives the model the head that `training.objective` needs.
void fit_head_to_objective(Section& scenario, models::Model& model);
/// `section` is `training`, of which this reads the objective and the lengths of samples.
void read_samples_keys(Section& section, const Parallelism& parallel, Training& training);
/// `section` is `training`, of which this reads `lora`, `trainable` and `frozen`.
models::FineTuning read_trainable_weights(Section& section, const models::Model& model);
/// `usual` is an object of defaults, if there are any. An empty `default_library` leaves the choice to the cluster.
CollectiveSettings read_collective_settings(Section& scenario, const topologies::Cluster& cluster,
                                            const std::optional<Value>& usual, std::string default_library);
std::optional<TrainingRun> read_training_run(Section& scenario, const Scenario& so_far);
void read_faults(Section& scenario, Platform& platform);

/// Returns the number of ranks that a `shard_group` stands for, out of `data_parallel_ranks` (data x context), of which
/// a node has `in_node`. Throws InputError.
Count ranks_in_shard_group(const Value& group, int in_node, int data_parallel_ranks);
/// Whether a preset sets this flag, which is no part of a scenario.
bool preset_flag(const Section& section, std::string_view key);
/// Reads an integer, and throws InputError unless it divides `whole`. `what` names the things that `whole` counts.
int read_divisor(const Value& value, int whole, std::string_view what);

/// Reads the length, and refuses what the graph was not captured for.
void read_captured_keys(Section& section, const models::CapturedModel& model, Training& training);

}  // namespace steptime::sim
