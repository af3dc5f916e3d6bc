// The writers of launch settings, and the sheet that they fill in.
#pragma once

#include <set>

#include <fmt/format.h>

#include "sim/scenario/scenario.hpp"

namespace steptime::frameworks {

class SettingsSheet {
 public:
  explicit SettingsSheet(const sim::Scenario& job)
      : scenario(job), parallel(job.parallel), training(job.training), workload(job.training.workload) {}

  template <class... Values>
  void add(fmt::format_string<Values...> line, Values&&... values) {
    lines.push_back(fmt::format(line, std::forward<Values>(values)...));
  }
  /// Marks keys whose values the lines express, even if only by leaving the program's default alone.
  void express(const Names& keys) { expressed.insert(keys.begin(), keys.end()); }

  int replicas() const { return parallel.mesh.size(models::data_parallel) / parallel.shard_ranks(); }
  bool has_even_chunks() const;
  Count recomputed_layers() const;

  const sim::Scenario& scenario;
  const sim::Parallelism& parallel;
  const sim::Training& training;
  const models::Workload& workload;
  std::vector<std::string> lines;
  std::set<std::string_view> expressed;
  /// Assumptions that the lines leave out, and that comparing the scenario's keys would not reveal.
  std::vector<std::string> left_out;
};

/// Returns the format's name in PyTorch, such as "bfloat16".
std::string_view torch_dtype(NumberFormat format);

/// Returns the schedule's name in torch.distributed.pipelining, such as "Interleaved1F1B", or nothing if it has none.
std::optional<std::string_view> torch_schedule(const sim::Pipeline& pipeline);

void write_pytorch(SettingsSheet& sheet);
void write_torchtitan(SettingsSheet& sheet);
void write_megatron(SettingsSheet& sheet);
/// Writes the settings of Transformers' Trainer, or of a tool that is built on it.
void write_trainer(SettingsSheet& sheet);
/// Returns a DeepSpeed config, and adds no lines to the sheet. Without `has_optimizer`, the config names no optimizer,
/// and the caller's own settings choose one.
Json deepspeed_config(SettingsSheet& sheet, bool has_optimizer);

}  // namespace steptime::frameworks
