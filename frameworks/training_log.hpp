// What a training job's log measured: Megatron-LM's and NeMo's, torchtitan's, Trainer's or DeepSpeed's.
//
// The step time is the median of the log's reports after the first, which holds the warm-up. The peak is the largest
// that any rank reports at any step. Lines are matched by their content, so launchers' prefixes do not matter.
#pragma once

#include <nlohmann/json.hpp>

#include "frameworks/config_file.hpp"

namespace steptime::frameworks {

struct TrainingLog {
  std::optional<Duration> step_time;
  /// Why there is no step time, if there is none.
  std::string lack;
  std::optional<Bytes> peak;
  /// The peak is of reserved memory. Otherwise it is of allocated memory.
  bool is_reserved = false;
  /// The job ran out of memory before it reported a steady step.
  bool ran_out = false;

  /// CUDA's name for the GPU, or nothing.
  std::string device;
  std::optional<int> gpus;
  std::optional<Count> global_batch;
  /// The job's settings, if the log prints them. They describe the whole job only if they are a dump.
  std::optional<Config> config;
  std::vector<std::string> notes;

  /// Returns what was measured, under the keys of a measurement line.
  Json results() const;
  /// Returns the same in words, with what the log lacks.
  std::string summary() const;
};

/// Returns nothing if the file is no such log. Throws InputError past the limits.
std::optional<TrainingLog> read_training_log(const NamedText& file);
/// Finds Megatron's argument dump, NeMo's config or torchtitan's command line. The lines have no colour codes.
std::optional<Config> find_logged_config(const std::vector<std::string>& lines, const Origin& origin);

/// Returns the `nodes` and `gpus_per_node` of a job on this many GPUs. Adds a note if it has to assume a node's size.
Json cluster_of_gpus(int gpus, std::optional<int> gpus_per_node, std::vector<std::string>& notes);

}  // namespace steptime::frameworks
