// The translators of other tools' configs. Each is in tools/, beside the writer for the same tool.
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

/// The key under which a command line's config holds the name of its script or subcommand.
inline constexpr const char* program_key = "the program";

/// Transformers derives some "auto" sizes from `hidden_size`. Returns true if one of them needed it and it was absent.
bool translate_deepspeed(const Value& config, std::optional<Count> hidden_size, Translation& translation);
/// `launched` is the translation of the training program's config, or null if there is none.
void translate_accelerate(const Value& config, const Translation* launched, Translation& translation);
void translate_transformers(const Value& config, Translation& translation);
void translate_trl(const Value& config, Translation& translation);
void translate_axolotl(const Value& config, Translation& translation);
void translate_llama_factory(const Value& config, Translation& translation);
/// `config` has dotted keys, such as "training.seq_len".
void translate_torchtitan(const Value& config, Translation& translation);
void translate_megatron(const Value& config, bool is_dump, Translation& translation);
/// Translates the arguments that give the model's shape. Returns its count of layers, or zero if they give none.
Count translate_megatron_model(ForeignKeys& keys, const Value& config, Translation& translation);
/// Returns the dotted keys that a torchtitan recipe sets, if it only assigns plain values. Throws InputError otherwise.
Json parse_recipe(const std::vector<std::string>& lines);
bool is_deepspeed_config(const Value& config);
/// Whether the scenario or its software overrules a Translation's `fp32_by_default`.
bool chooses_precision(Section& scenario, const sim::Software& software);

/// What a tool assumes of FSDP where its config is silent.
struct FsdpDefaults {
  Count version;
  bool wraps_layers;
};

/// Translates the FSDP keys that Accelerate, Trainer and Axolotl share.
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

}  // namespace steptime::frameworks
