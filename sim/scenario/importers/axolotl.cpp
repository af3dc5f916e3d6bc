#include <fmt/format.h>

#include "sim/scenario/importers/importers.hpp"
#include "sim/scenario/importers/translation.hpp"

namespace steptime {
namespace {

/// Axolotl's patterns are regular expressions, of which the usual ones only anchor or escape.
std::optional<std::string> as_pattern(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '^' || letter == '$' || letter == '\\'; });
  for (const std::string_view any : {"[0-9]+", ".*"}) {
    for (std::size_t at = text.find(any); at != std::string::npos; at = text.find(any, at + 2))
      text.replace(at, any.size(), ".*.");
  }
  text.erase(std::unique(text.begin(), text.end(), [](char left, char right) { return left == '.' && right == '.'; }),
             text.end());
  text.erase(text.find_last_not_of(".*") + 1);
  text.erase(0, text.find_first_not_of(".*"));
  return text.empty() || text.find_first_of("()[]|+?") != std::string::npos ? std::nullopt : std::optional(text);
}

void copy_patterns(ForeignKeys& keys, std::string_view key, std::string_view path, Translation& translation) {
  const std::optional<Value> list = keys.find(key);
  if (!list) return;
  Json patterns = translation.get(path);
  for (const Value& entry : list->is_list() ? list->elements() : std::vector{*list}) {
    const std::optional<std::string> pattern = as_pattern(entry.text());
    pattern ? patterns.push_back(*pattern)
            : keys.leave_out(entry, fmt::format("is too rich an expression; give {} by hand", path));
  }
  if (!patterns.is_null()) translation.set(path, patterns);
}

void translate_adapter(ForeignKeys& keys, Translation& translation) {
  copy_patterns(keys, "unfrozen_parameters", "training.trainable", translation);
  if (!keys.is_on("adapter")) return keys.leave_out({"load_in_4bit", "load_in_8bit"});
  const Value adapter = keys.find("adapter").value();
  const bool is_qlora = same_name(adapter.spelling(), "qlora");
  if (!is_qlora && !same_name(adapter.spelling(), "lora")) return keys.leave_out(adapter);
  translation.set("training.lora", Json::object());
  keys.copy_count("lora_r", "training.lora.rank");
  const bool is_8_bit = keys.is_on("load_in_8bit");
  if (keys.is_on("load_in_4bit") || is_qlora || is_8_bit)
    translation.set("training.lora.base", is_8_bit ? "int8" : "nf4");
  if (!keys.is_on("lora_target_linear"))
    copy_patterns(keys, "lora_target_modules", "training.lora.targets", translation);
  if (translation.get("training.lora.targets") == Json::array({"all-linear"}))
    translation.scenario["training"]["lora"].erase("targets");
  copy_patterns(keys, "lora_modules_to_save", "training.trainable", translation);
  keys.leave_out({"lora_dropout", "lora_target_parameters", "lora_rank_pattern", "peft_use_dora",
                  "peft_layers_to_transform", "gptq"});
}

void translate_trainer_optimizer(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> optimizer = keys.find("optimizer");
  if (!optimizer) return;
  const std::string name = optimizer->spelling();
  const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
  const bool is_known =
      name == "sgd" || (has("adamw") && !has("4bit") && !has("fp8") && !has("galore") && !has("apollo"));
  if (!is_known) return keys.leave_out(*optimizer, "is not modelled, and is taken as adamw");
  translation.set("training.optimizer", name == "sgd"           ? "sgd"
                                        : has("8bit")           ? "adamw-8bit"
                                        : name == "adamw_torch" ? "adamw-foreach"
                                                                : "adamw");
}

void translate_kernels(ForeignKeys& keys, Translation& translation) {
  const auto any_on = [&](const Names& names) {
    return std::ranges::count_if(names, [&](std::string_view key) { return keys.is_on(key); }) > 0;
  };
  if (any_on({"liger_rms_norm", "liger_glu_activation", "liger_swiglu", "lora_mlp_kernel"}))
    translation.set("training.kernels", "fused");
  if (keys.is_on("torch_compile")) translation.set("training.kernels", "compiled");
  if (any_on({"flash_attn_cross_entropy", "liger_cross_entropy"})) translation.set("training.loss", "fused");
  const std::optional<Value> plugins = keys.find("plugins");
  const bool cuts_loss = plugins && plugins->spelling().find("CutCrossEntropy") != std::string::npos;
  if (any_on({"chunked_cross_entropy", "liger_fused_linear_cross_entropy", "cut_cross_entropy"}) || cuts_loss)
    translation.set("training.loss", "chunked");

  const std::optional<Value> attention = keys.find("attn_implementation");
  const std::string name = attention ? attention->spelling() : "";
  any_on({"flash_attention", "sdp_attention", "xformers_attention", "flex_attention"});
  translation.set("training.attention", keys.is_on("eager_attention") || name == "eager" ? "eager"
                                        : name.ends_with('3')                            ? "flash-3"
                                                                                         : "flash-2");
  if (keys.is_on("gradient_checkpointing")) translation.set("training.recompute", "full");
  if (const std::optional<Value> kind = keys.find("gradient_checkpointing");
      kind && kind->spelling().starts_with("offload"))
    keys.leave_out(*kind, "offloading activations is not modelled");
}

void translate_number_formats(ForeignKeys& keys, Translation& translation) {
  const bool is_half = keys.is_on("fp16") || keys.is_on("float16");
  const bool has_no_bf16 = keys.find("bf16") && !keys.is_on("bf16") && !keys.is_on("bfloat16");
  const bool is_full = keys.is_on("float32") || (has_no_bf16 && !is_half);
  if (keys.is_on("fp8") || is_half || is_full || keys.is_on("bf16"))
    translation.set("training.precision.compute", keys.is_on("fp8") ? "fp8"
                                                  : is_half         ? "fp16"
                                                  : is_full         ? "fp32"
                                                                    : "bf16");
}

void translate_distribution(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> version = keys.find("fsdp_version");
  if (const std::optional<Value> config = keys.find("deepspeed")) translation.references.push_back(*config);
  ForeignKeys fsdp = keys.inside("fsdp_config", "fsdp_");
  const std::optional<Value> options = keys.find("fsdp");
  if (!fsdp.is_empty() || keys.is_on("fsdp")) {
    translate_fsdp(fsdp, version ? version->count(1, 2) : 1, translation);
    const auto has = [&](std::string_view word) {
      return options && options->spelling().find(word) != std::string::npos;
    };
    if (has("shard_grad_op") || has("hybrid_shard_zero2")) translation.set("parallel.strategy", "zero2");
    if (has("hybrid_shard")) translation.set("parallel.shard_group", "node");
    if (has("offload")) translation.set("parallel.offload", "all");
  } else if (translation.references.empty()) {
    // Transformers' Trainer accumulates under no_sync, and Axolotl loads the weights in 16 bits.
    translation.set("parallel.gradient_sync", "last");
    const Json compute = translation.get("training.precision.compute");
    if (translation.get("training.lora").is_null() && (compute.is_null() || compute == "bf16"))
      translation.set("training.precision.master", "bf16");
    if (const std::optional<Value> cap = keys.find("ddp_bucket_cap_mb"))
      translation.set("parallel.bucket_size", fmt::format("{} MiB", cap->count(1, 1 << 20)));
  }
  keys.copy_count("tensor_parallel_size", "parallel.tensor", 2);
  keys.copy_count("sequence_parallel_degree", "parallel.context", 2);
  keys.copy_count("context_parallel_size", "parallel.context", 2);
  translate_replicas(keys, translation);
}

}  // namespace

void translate_axolotl(const Value& config, Translation& translation) {
  ForeignKeys keys(config, translation);
  for (const char* key : {"base_model", "base_model_config"}) {
    if (const std::optional<Value> model = keys.find(key)) translation.set("model", model->text());
  }
  translation.set("training.sequence_length", 512);
  keys.copy_count("sequence_len", "training.sequence_length");
  keys.copy_count("micro_batch_size", "training.micro_batch");
  keys.copy_count("gradient_accumulation_steps", "training.accumulation");
  if (const bool packs = keys.is_on("sample_packing"); !keys.is_on("pad_to_sequence_len") && !packs)
    translation.notes.push_back(
        config.message("samples are neither packed nor padded, so sequence_len is only their upper limit"));
  translation.set("training.clip_gradients", !keys.find("max_grad_norm") || keys.is_on("max_grad_norm"));
  translate_number_formats(keys, translation);
  translate_adapter(keys, translation);
  translate_trainer_optimizer(keys, translation);
  translate_kernels(keys, translation);
  translate_distribution(keys, translation);
  keys.leave_out({"rl", "batch_size", "activation_offloading", "layer_offloading", "selective_checkpointing",
                  "tiled_mlp", "qat", "relora", "deepcompile", "overrides_of_model_config"});
  keys.note_the_rest();
}

}  // namespace steptime
