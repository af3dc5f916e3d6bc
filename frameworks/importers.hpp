// Other tools' training configs, as scenarios. The keys are those of DeepSpeed 0.20, Accelerate 1.16 and Axolotl 0.21.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/section.hpp"
#include "core/text_file.hpp"
#include "models/model.hpp"
#include "sim/scenario/software.hpp"

namespace steptime::frameworks {

struct Translation;
class ForeignKeys;

/// Transformers derives some "auto" sizes from `hidden_size`. Returns true if one of them needed it and it was absent.
bool translate_deepspeed(const Value& config, std::optional<Count> hidden_size, Translation& translation);
/// `axolotl` is the translation of the Axolotl file that this Accelerate config launches, or null.
void translate_accelerate(const Value& config, const Translation* axolotl, Translation& translation);
/// `has_deepspeed` says that a DeepSpeed file is imported along with this config.
void translate_axolotl(const Value& config, bool has_deepspeed, Translation& translation);
bool is_deepspeed_config(const Value& config);
/// Whether the scenario or its software overrules a Translation's `fp32_by_default`.
bool chooses_precision(Section& scenario, const sim::Software& software);

/// What a tool assumes of FSDP where its config is silent.
struct FsdpDefaults {
  Count version;
  bool wraps_layers;
};

/// Translates the FSDP keys that Accelerate and Axolotl share.
void translate_fsdp(ForeignKeys& keys, FsdpDefaults defaults, Translation& translation);
/// `optimizer` says whether the optimizer is offloaded. `parameters` is the setting that offloads parameters, if any.
void set_deepspeed_offload(ForeignKeys& keys, bool optimizer, const std::optional<Value>& parameters,
                           Translation& translation);
/// Translates a degree of DeepSpeed's sequence parallelism, which divides the ranks as context parallelism does.
void translate_ulysses(ForeignKeys& keys, std::string_view key, Translation& translation);
/// Translates Accelerate's and Axolotl's `dp_replicate_size` and `dp_shard_size`. Parameters are sharded over the
/// context-parallel ranks too, so `parallel.context` and `parallel.strategy` must be set first.
void translate_replicas(ForeignKeys& keys, Translation& translation);

/// Puts what `parallel.deepspeed_config` states beneath the scenario, and adds to `not_modelled`. Returns the
/// Translation's `implied_accumulation`.
std::optional<Value> inherit_deepspeed_config(Section& scenario, const sim::Software& software,
                                              const models::Model& model, std::vector<std::string>& not_modelled);
/// Returns a warning if the loaded scenario's accumulation differs from the count in the DeepSpeed file.
std::optional<Diagnostic> accumulation_warning(const std::optional<Value>& implied, Count accumulation);

struct ImportedScenario {
  std::shared_ptr<const Json> scenario;
  std::vector<std::string> not_modelled;
  std::vector<std::string> notes;
  /// What the user must still supply before the scenario can run.
  std::vector<std::string> needs;
  /// The files that the scenario came from or refers to.
  std::vector<std::string> inputs;
};

/// Tells the files apart by their content; a scenario among them supplies the rest. `assignments` are as for --set, and
/// the result's paths start from `folder`. Throws InputError.
ImportedScenario import_configs(const std::vector<NamedText>& files, const std::vector<std::string>& assignments,
                                const std::filesystem::path& folder);

}  // namespace steptime::frameworks
