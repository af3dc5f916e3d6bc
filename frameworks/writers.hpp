// The writers of launch settings, and the sheet that they fill in. Each is in tools/, beside the same tool's
// translator.
#pragma once

#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "sim/scenario/scenario.hpp"

namespace steptime::frameworks {

struct SettingsSheet {
  int replicas() const { return parallel.mesh.size(models::data_parallel) / parallel.shard_ranks(); }
  int degree(models::Axis axis) const { return parallel.mesh.size(axis); }
  bool has_even_chunks() const;
  Count recomputed_layers() const;

  const sim::Scenario& scenario;
  /// The scenario's values by their dotted paths, each in one spelling.
  Json leaves;
  /// The model's hub id or folder, or else a placeholder.
  std::string model;
  const sim::Parallelism& parallel = scenario.parallel;
  const sim::Training& training = scenario.training;
  const models::Workload& workload = training.workload;

  // A writer fills in the rest.
  /// The tool's own keys and their values.
  Json keys = Json::object();
  /// Variables, each as NAME=value.
  std::vector<std::string> environment;
  /// Sentences that tell how to launch, and what the user must fill in.
  std::vector<std::string> instructions;
};

/// The calls of a plain PyTorch loop, which no importer can read back.
struct LoopCalls {
  std::vector<std::string> lines;
  /// The scenario's keys whose values the lines express, even if only by leaving PyTorch's default alone.
  std::set<std::string_view> expressed;
};

/// Returns the format's name in PyTorch, such as "bfloat16".
std::string_view torch_dtype(NumberFormat format);

/// Returns the schedule's name in torch.distributed.pipelining, such as "Interleaved1F1B", or nothing if it has none.
std::optional<std::string_view> torch_schedule(const sim::Pipeline& pipeline);

LoopCalls write_pytorch(const SettingsSheet& job);
void write_transformers(SettingsSheet& sheet);
void write_trl(SettingsSheet& sheet);
void write_axolotl(SettingsSheet& sheet);
void write_llama_factory(SettingsSheet& sheet);
void write_torchtitan_recipe(SettingsSheet& sheet);
void write_torchtitan_toml(SettingsSheet& sheet);
/// Returns the Python of the recipe that write_torchtitan_recipe has filled in.
std::string recipe_text(const Json& keys);
std::string recipe_value(std::string_view key, const Json& value);
void write_megatron(SettingsSheet& sheet);
void write_megatron_model(SettingsSheet& sheet);
void write_accelerate(SettingsSheet& sheet);
void write_deepspeed(SettingsSheet& sheet);
/// Returns a DeepSpeed config that names no optimizer.
Json deepspeed_config(const SettingsSheet& sheet);
/// Returns FSDP's settings under Accelerate's names.
Json fsdp_config(const SettingsSheet& sheet);
/// Returns torchrun's words for the cluster, before the program's name.
std::string torchrun_words(const SettingsSheet& sheet);

}  // namespace steptime::frameworks
