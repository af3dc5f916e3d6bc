// Axolotl's defaults are in its `software` preset, so this translates only what a file states.
#include <array>
#include <map>
#include <regex>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "frameworks/importers.hpp"
#include "frameworks/translation.hpp"

namespace steptime::frameworks {
namespace {

std::vector<Value> listed(const std::optional<Value>& list) {
  return !list ? std::vector<Value>() : list->is_list() ? list->elements() : std::vector{*list};
}

bool mentions(const std::optional<Value>& value, std::string_view part) {
  return value && value->spelling().find(part) != std::string::npos;
}

/// Axolotl matches each pattern from the start of a parameter's name, and a dot stands for itself unless a + follows
/// it. A range of rows at a pattern's end only masks the gradient, which keeps its full size.
void translate_unfrozen(ForeignKeys& keys, Translation& translation) {
  const std::regex rows(R"(\[[0-9]*(:[0-9]*)?\]$)");
  const std::regex dot(R"(\.(?!\+))");
  std::vector<std::string> expressions;
  for (const Value& entry : listed(keys.find("unfrozen_parameters"))) {
    entry.located([&] { check_count(std::ssize(entry.text()), max_expression_length, "characters in an expression"); });
    expressions.push_back(std::regex_replace(std::regex_replace(entry.text(), rows, ""), dot, R"(\.)"));
  }
  if (expressions.empty()) return;
  translation.set("training.trainable", fmt::format("/^(?:{})/", fmt::join(expressions, "|")));
  if (keys.is_on("adapter"))
    keys.mark_not_modelled(keys.find("unfrozen_parameters").value(),
                           "also freezes any adapters that it does not match");
}

/// To PEFT, one string is a regular expression for a module's whole name, and a list has the endings of names.
void translate_targets(ForeignKeys& keys, const Value& adapter, Translation& translation) {
  const std::optional<Value> modules = keys.find("lora_target_modules");
  const bool has_every_linear = keys.is_on("lora_target_linear");
  if (modules && modules->is_text() && !has_every_linear) {
    if (modules->text() != "all-linear")
      translation.set("training.lora.targets", fmt::format("/^(?:{})$/", modules->text()));
    return;
  }
  Json targets = Json::array();
  if (has_every_linear) targets.push_back(models::every_linear);
  for (const Value& entry : listed(modules)) {
    // Once every linear layer is a target, only the head and the embedding would add anything.
    if (!has_every_linear || mentions(entry, "lm_head") || mentions(entry, "embed")) targets.push_back(entry.text());
  }
  if (targets.empty()) {
    keys.mark_not_modelled(adapter, "names no modules to adapt, and is taken to adapt every linear layer");
    targets.push_back(models::every_linear);
  }
  if (targets != Json::array({"all-linear"})) translation.set("training.lora.targets", targets);
}

void translate_adapter(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> adapter = keys.is_on("adapter") ? keys.find("adapter") : std::nullopt;
  const bool is_qlora = adapter && same_name(adapter->spelling(), "qlora");
  const bool is_4_bit = keys.is_on("load_in_4bit") || is_qlora;
  const bool is_8_bit = keys.is_on("load_in_8bit");
  if (!is_qlora && !(adapter && same_name(adapter->spelling(), "lora"))) {
    if (adapter) keys.mark_not_modelled(*adapter, "is not modelled, and is taken as training all weights");
    if (is_4_bit || is_8_bit)
      keys.mark_not_modelled(keys.find(is_4_bit ? "load_in_4bit" : "load_in_8bit").value(),
                             "is modelled only under LoRA");
    return keys.mark_harmless(
        {"lora_r", "lora_dropout", "lora_target_linear", "lora_target_modules", "lora_modules_to_save"});
  }
  translation.set("training.lora", Json::object());
  keys.copy_count("lora_r", "training.lora.rank");
  if (keys.is_on("lora_dropout")) translation.set("training.lora.dropout", keys.find("lora_dropout").value().json());
  if (is_4_bit || is_8_bit) translation.set("training.lora.base", is_8_bit ? "int8" : "nf4");
  if (keys.is_on("quantize_moe_experts")) translation.set("training.lora.quantize_experts", true);
  translate_targets(keys, *adapter, translation);
  if (keys.is_on("lora_modules_to_save"))
    translation.set("training.lora.modules_to_save", keys.find("lora_modules_to_save").value().json());
}

void translate_trainer_optimizer(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> optimizer = keys.find("optimizer");
  if (!optimizer) return;
  const std::map<std::string, Json> known{
      {"adamw_torch", "adamw-foreach"},
      {"adamw_torch_fused", "adamw"},
      {"adamw_apex_fused", "adamw"},
      {"adamw_8bit", "adamw-8bit"},
      {"adamw_bnb_8bit", "adamw-8bit"},
      {"paged_adamw_8bit", "adamw-8bit"},
      {"paged_adamw_32bit", {{"preset", "adamw"}, {"state_size", "4 B"}}},
      // adamw_torch_8bit is torchao's optimizer, for which Trainer does not keep the embeddings' state in 32 bits.
      {"adamw_torch_8bit", {{"preset", "adamw-8bit"}, {"embedding_state_size", "1 B"}}},
      {"muon", "muon"},
      // Trainer gives SGD no momentum.
      {"sgd", {{"preset", "sgd"}, {"states", 0}, {"passes", 3}}}};
  const auto found = known.find(optimizer->spelling());
  if (found == known.end()) return keys.mark_not_modelled(*optimizer, "is not modelled, and is taken as adamw");
  translation.set("training.optimizer", found->second);
  if (found->first.starts_with("paged"))
    keys.mark_not_modelled(*optimizer, "paging is not modelled; all the state stays on the GPU");
}

/// Axolotl drops a plugin's keys unless that plugin is listed, which is seldom what their author meant.
bool is_plugin_key_on(ForeignKeys& keys, std::string_view plugin, const Names& names) {
  for (const std::string_view name : names) {
    if (keys.is_on(name) && !mentions(keys.find("plugins"), plugin))
      keys.mark_not_modelled(
          keys.find(name).value(),
          fmt::format("is taken as on, but does nothing until {}Plugin is among the plugins", plugin));
  }
  return keys.is_any_on(names);
}

bool cuts_cross_entropy(ForeignKeys& keys) {
  return keys.is_on("cut_cross_entropy") ||
         (mentions(keys.find("plugins"), "CutCrossEntropy") && !keys.is_off("cut_cross_entropy"));
}

void translate_kernels(ForeignKeys& keys, Translation& translation) {
  const Names lora_kernels{"lora_mlp_kernel", "lora_qkv_kernel", "lora_o_kernel", "lora_embedding_kernel"};
  // Axolotl turns its LoRA kernels on by itself only if the file says nothing of them, and trusts no remote code.
  const auto is_stated = [&](std::string_view key) { return keys.find(key).has_value(); };
  const bool is_chosen = std::ranges::count_if(lora_kernels, is_stated) > 0;
  if ((keys.is_on("trust_remote_code") || is_chosen) && translation.get("training.lora").is_object())
    translation.set("training.kernels", keys.is_any_on(lora_kernels) ? "fused" : "unfused");
  if (is_plugin_key_on(keys, "Liger",
                       {"liger_rms_norm", "liger_rms_norm_gated", "liger_layer_norm", "liger_rope",
                        "liger_glu_activation", "liger_swiglu"}))
    translation.set("training.kernels", "fused");
  if (keys.is_on("torch_compile") || keys.is_auto("torch_compile")) translation.set("training.kernels", "compiled");

  if (is_plugin_key_on(keys, "Liger", {"liger_cross_entropy"})) translation.set("training.loss", "fused");
  if (keys.is_on("flash_attn_cross_entropy")) translation.set("training.loss", "fused");
  const std::array chunks{is_plugin_key_on(keys, "Liger", {"liger_fused_linear_cross_entropy"}),
                          is_plugin_key_on(keys, "CutCrossEntropy", {"cut_cross_entropy"}), cuts_cross_entropy(keys),
                          keys.is_on("chunked_cross_entropy")};
  if (std::ranges::count(chunks, true) > 0) translation.set("training.loss", "chunked");
  const Names known_plugins{"CutCrossEntropy", "Liger", "LMEval", "SwanLab"};
  for (const Value& plugin : listed(keys.find("plugins"))) {
    if (std::ranges::none_of(known_plugins, [&](std::string_view name) { return mentions(plugin, name); }))
      keys.mark_not_modelled(plugin, plugin.spelling() + " is not modelled");
  }

  if (keys.is_on("gradient_checkpointing")) translation.set("training.recompute", "full");
  if (const std::optional<Value> kind = keys.find("gradient_checkpointing"); mentions(kind, "offload"))
    keys.mark_not_modelled(*kind, "offloading activations is not modelled");
  keys.inside("gradient_checkpointing_kwargs");
}

/// Returns whether the attention implementation is PyTorch's own: SDPA or eager.
bool translate_attention(ForeignKeys& keys, Translation& translation) {
  std::optional<Value> choice = keys.find("attn_implementation");
  std::string name = choice ? choice->spelling() : "sdpa";
  // The older boolean flags are tried in Axolotl's own order.
  for (const auto& [flag, meaning] : {std::pair{"xformers_attention", "xformers"},
                                      {"sage_attention", "sage"},
                                      {"flex_attention", "flex_attention"},
                                      {"flash_attention", "flash_attention_2"},
                                      {"sdp_attention", "sdpa"},
                                      {"eager_attention", "eager"}}) {
    if (keys.is_on(flag) && !choice) std::tie(choice, name) = std::pair(keys.find(flag), meaning);
  }
  const std::map<std::string, std::string> kernels{{"sdpa", "flash"},
                                                   {"eager", "eager"},
                                                   {"xformers", "flash-2"},
                                                   {"flash_attention_2", "flash-2"},
                                                   {"flash_attention_3", "flash-3"},
                                                   {"flash_attention_4", "flash"},
                                                   {"kernels-community/flash-attn2", "flash-2"},
                                                   {"kernels-community/flash-attn3", "flash-3"},
                                                   {"kernels-community/vllm-flash-attn3", "flash-3"}};
  const auto kernel = kernels.find(name);
  translation.set("training.attention", kernel == kernels.end() ? "flash-2" : kernel->second);
  if (kernel == kernels.end())
    keys.mark_not_modelled(choice.value(), "is not modelled, and is taken as FlashAttention-2");
  return name == "sdpa" || name == "eager";
}

/// Whether Axolotl keeps the embeddings in fp32 depends on the attention and loss libraries, which a scenario's
/// `attention` and `loss` do not name. So it is decided here.
void translate_embeddings(ForeignKeys& keys, bool has_own_attention, Translation& translation) {
  const bool stays_wide = !cuts_cross_entropy(keys);
  const bool skips = keys.is_on("embeddings_skip_upcast");
  const bool has_fsdp = !translation.get("parallel.strategy").is_null();
  if (translation.get("training.lora").is_null()) {
    if (!has_fsdp) translation.set("training.fp32_embeddings", stays_wide && has_own_attention);
  } else if (has_fsdp && stays_wide && !skips && mentions(keys.find("adapter"), "qlora")) {
    keys.mark_not_modelled(keys.find("adapter").value(),
                           "keeps the embedding and the head in fp32 under FSDP, and they are taken as 16 bits");
  }
}

/// By default `bf16` is "auto", which picks a 16-bit format as a scenario does. `tf32` is on wherever the GPU has it.
void translate_number_formats(ForeignKeys& keys, Translation& translation) {
  const bool is_fp8 = keys.is_on("fp8");
  const bool is_bf16 = keys.is_any_on({"bf16", "bfloat16"});
  const bool is_fp16 = keys.is_any_on({"fp16", "float16"});
  const char* wide = keys.is_off("tf32") ? "fp32" : "tf32";
  if (is_fp8 || is_bf16 || is_fp16 || keys.is_off("bf16"))
    translation.set("training.precision.compute", is_fp8 ? "fp8" : is_bf16 ? "bf16" : is_fp16 ? "fp16" : wide);
  if (keys.is_on("float32") && !keys.is_off("bf16"))
    keys.mark_not_modelled(keys.find("float32").value(), "does not turn 16 bits off in Axolotl; bf16: false does");
}

void translate_sharding(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> version = keys.find("fsdp_version");
  ForeignKeys& fsdp = keys.inside("fsdp_config", "fsdp_");
  const std::optional<Value> options = keys.find("fsdp");
  if (fsdp.is_empty() && !keys.is_on("fsdp")) return;
  // Only the versions of Axolotl that had FSDP1 accepted the `fsdp` list.
  const Count default_version = keys.is_on("fsdp") ? 1 : 2;
  translate_fsdp(fsdp, {.version = version ? version->count(1, 2) : default_version, .wraps_layers = true},
                 translation);
  if (mentions(options, "shard_grad_op") || mentions(options, "hybrid_shard_zero2"))
    translation.set("parallel.strategy", "zero2");
  if (mentions(options, "hybrid_shard")) translation.set("parallel.shard_group", "node");
  if (mentions(options, "no_shard")) translation.set("parallel.shard_group", 1);
  if (mentions(options, "offload")) translation.set("parallel.offload", "all");
}

void translate_experts(ForeignKeys& keys, bool runs_deepspeed, Translation& translation) {
  const std::optional<Value> degree = keys.find("expert_parallel_size");
  if (!degree || degree->count(0, max_ranks) < 2) return;
  if (runs_deepspeed || keys.is_on("adapter")) {
    return keys.mark_not_modelled(
        *degree, "is not modelled with an adapter or DeepSpeed; every rank is taken to have its share of every expert");
  }
  keys.copy_count("expert_parallel_size", "parallel.expert");
  const std::optional<Value> backend = keys.find("expert_parallel_backend");
  if (mentions(backend, "deep_ep")) {
    translation.set("parallel.expert_dispatch", "deepep");
  } else if (!mentions(backend, "torch")) {
    keys.mark_not_modelled(*degree,
                           "is taken to dispatch by all-to-all, but Axolotl uses DeepEP where it is installed");
  }
}

void translate_distribution(ForeignKeys& keys, bool has_deepspeed, Translation& translation) {
  if (keys.is_on("deepspeed")) translation.references.push_back(keys.find("deepspeed").value());
  const bool runs_deepspeed = has_deepspeed || !translation.references.empty();
  translate_sharding(keys, translation);
  if (const std::optional<Value> fsdp = keys.find("fsdp_config"); fsdp && runs_deepspeed)
    keys.mark_not_modelled(*fsdp, "cannot run beside DeepSpeed, and Axolotl refuses the pair");
  if (const std::optional<Value> cap = keys.find("ddp_bucket_cap_mb");
      cap && !runs_deepspeed && translation.get("parallel.strategy").is_null())
    translation.set("parallel.bucket_size", fmt::format("{} MiB", cap->count(1, 1 << 20)));
  if (keys.inside("accelerator_config").inside("gradient_accumulation_kwargs").is_on("sync_each_batch") &&
      !runs_deepspeed)
    translation.set("parallel.gradient_sync", "every");

  keys.copy_count("tensor_parallel_size", "parallel.tensor", 2);
  for (const char* key : {"sequence_parallel_degree", "context_parallel_size"}) {
    keys.copy_count(key, "parallel.context", 2);
    if (runs_deepspeed) translate_ulysses(keys, key, translation);
  }
  translate_experts(keys, runs_deepspeed, translation);
  translate_replicas(keys, translation);
}

void translate_batch(ForeignKeys& keys, const Value& config, Translation& translation) {
  translation.set("training.sequence_length", 512);
  keys.copy_count("sequence_len", "training.sequence_length");
  translation.set("training.micro_batch", 1);
  keys.copy_count("micro_batch_size", "training.micro_batch");
  if (const std::optional<Value> batch = keys.find("batch_size"))
    translation.set(
        "training.accumulation",
        std::max<Count>(1, batch->count(1, Count{1} << 40) / translation.get("training.micro_batch").get<Count>()));
  keys.copy_count("gradient_accumulation_steps", "training.accumulation");
  if (!keys.is_any_on({"sample_packing", "pad_to_sequence_len"}))
    keys.mark_not_modelled(config,
                           "samples are neither packed nor padded, and each is taken to be as long as sequence_len");
}

}  // namespace

void translate_axolotl(const Value& config, bool has_deepspeed, Translation& translation) {
  ForeignKeys keys(config, translation);
  translation.set("software", "axolotl");
  for (const char* key : {"base_model", "base_model_config"}) {
    if (const std::optional<Value> model = keys.find(key)) translation.set("model", model->text());
  }
  for (const char* key : {"model_type", "type_of_model"}) {
    if (const std::optional<Value> head = keys.find(key); head && !mentions(head, "CausalLM"))
      keys.mark_not_modelled(*head, "is not read; the head is the one that the model's config names");
  }
  translate_batch(keys, config, translation);
  if (keys.is_off("max_grad_norm")) translation.set("training.clip_gradients", false);
  translate_number_formats(keys, translation);
  translate_unfrozen(keys, translation);
  translate_adapter(keys, translation);
  translate_trainer_optimizer(keys, translation);
  translate_kernels(keys, translation);
  translate_distribution(keys, has_deepspeed, translation);
  translate_embeddings(keys, translate_attention(keys, translation), translation);
  keys.classify_unread_keys("axolotl");
}

}  // namespace steptime::frameworks
