// Axolotl's defaults are in its `software` preset, so this translates only what a file states.
#include <array>
#include <regex>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "frameworks/tools/trainer.hpp"

namespace steptime::frameworks {
namespace {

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

void translate_targets(ForeignKeys& keys, const Value& adapter, Translation& translation) {
  const std::optional<Value> modules = keys.find("lora_target_modules");
  const bool has_every_linear = keys.is_on("lora_target_linear");
  if (modules && !has_every_linear && !listed(modules).empty()) return translate_peft_targets(modules, translation);
  std::vector<std::string> targets;
  if (has_every_linear) targets.emplace_back(models::every_linear);
  for (const Value& entry : listed(modules)) {
    // Once every linear layer is a target, only the head and the embedding would add anything.
    if (mentions(entry, "lm_head") || mentions(entry, "embed")) targets.push_back(entry.text());
  }
  if (targets.empty()) {
    keys.mark_not_modelled(adapter, "names no modules to adapt, and is taken to adapt every linear layer");
    targets.emplace_back(models::every_linear);
  }
  set_peft_targets(std::move(targets), translation);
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
  KeyTable("axolotl", "lora").read(keys, translation);
  if (is_4_bit || is_8_bit) translation.set("training.lora.base", is_8_bit ? "int8" : "nf4");
  translate_targets(keys, *adapter, translation);
  if (keys.is_on("lora_modules_to_save"))
    translation.set("training.lora.modules_to_save", keys.find("lora_modules_to_save").value().json());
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
  const bool is_compiled = translation.get("training.kernels") == "compiled";
  if ((keys.is_on("trust_remote_code") || is_chosen) && translation.get("training.lora").is_object())
    translation.set("training.kernels", keys.is_any_on(lora_kernels) ? "fused" : "unfused");
  if (is_plugin_key_on(keys, "Liger",
                       {"liger_rms_norm", "liger_rms_norm_gated", "liger_layer_norm", "liger_rope",
                        "liger_glu_activation", "liger_swiglu"}))
    translation.set("training.kernels", "fused");
  if (is_compiled) translation.set("training.kernels", "compiled");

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

  if (const std::optional<Value> kind = keys.find("gradient_checkpointing"); mentions(kind, "offload"))
    translation.set("training.offload_activations", 1);
  for (const char* key : {"gradient_checkpointing", "activation_offloading"}) {
    if (mentions(keys.find(key), "disk"))
      keys.mark_not_modelled(keys.find(key).value(), "the disk is taken as the host's memory");
  }
}

/// Returns whether the attention implementation is PyTorch's own: SDPA or eager.
bool translate_attention(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> stated = keys.find("attn_implementation");
  std::optional<Value> choice = stated;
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
  if (translation.get("training.attention").is_null())
    translation.set("training.attention", name == "sdpa" ? "flash" : name == "eager" ? "eager" : "flash-2");
  if (!stated && (name == "sage" || name == "flex_attention"))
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

void translate_distribution(ForeignKeys& keys, bool runs_deepspeed, Translation& translation) {
  // Only the versions of Axolotl that had FSDP1 accepted the `fsdp` list.
  const std::optional<Value> version = keys.find("fsdp_version");
  if (keys.is_any_on({"fsdp", "fsdp_config"}))
    translate_trainer_fsdp(keys,
                           version              ? version->count(1, 2)
                           : keys.is_on("fsdp") ? 1
                                                : 2,
                           runs_deepspeed, translation);
  KeyTable("axolotl", "layout").read(keys, translation);
  if (runs_deepspeed && !translation.get("parallel.context").is_null())
    translation.set("parallel.context_exchange", "all-to-all");
  translate_experts(keys, runs_deepspeed, translation);
  translate_replicas(keys, translation);
}

void translate_batch(ForeignKeys& keys, const Value& config, Translation& translation) {
  if (const std::optional<Value> batch = keys.find("batch_size"); batch && !keys.find("gradient_accumulation_steps"))
    translation.set(
        "training.accumulation",
        std::max<Count>(1, batch->count(1, Count{1} << 40) / translation.get("training.micro_batch").get<Count>()));
  if (keys.is_on("pad_to_sequence_len") && !keys.is_on("sample_packing"))
    translation.set("training.pad_to_length", true);
  note_lengths(config, translation);
}

void translate_objective(ForeignKeys& keys, Translation& translation) {
  if (keys.is_on("reward_model")) translation.set("training.objective", "reward");
  for (const char* key : {"model_type", "type_of_model"}) {
    if (const std::optional<Value> head = keys.find(key);
        head && !mentions(head, "CausalLM") && !keys.is_on("reward_model"))
      keys.mark_not_modelled(*head, "is not read; the head is the one that the model's config names");
  }
  const bool is_precomputed = keys.is_on("precompute_ref_log_probs");
  if (!keys.is_on("rl")) return;
  const std::string method = keys.word("rl");
  const bool has_reference = method == "dpo" || method == "ipo";
  if (!has_reference && method != "orpo" && method != "simpo")
    return keys.mark_not_modelled(keys.find("rl").value(), "is not modelled, and is taken as supervised training");
  translation.set("training.objective", "dpo");
  if (!has_reference || is_precomputed) translation.set("training.reference_model", false);
}

void write_axolotl_adapter(const models::Lora& lora, SettingsSheet& sheet) {
  Json& keys = sheet.keys;
  keys["adapter"] = lora.base == models::BaseFormat::nf4 ? "qlora" : "lora";
  write_quantized_base(lora, keys);
  KeyTable("axolotl", "lora").write(sheet.leaves, keys);
  keys["lora_alpha"] = 2 * lora.rank;
  if (lora.targets == std::vector{std::string(models::every_linear)}) {
    keys["lora_target_linear"] = true;
  } else {
    keys["lora_target_modules"] = peft_targets(sheet);
  }
  if (!lora.modules_to_save.empty()) keys["lora_modules_to_save"] = lora.modules_to_save;
  if (sheet.workload.fusion != models::Fusion::unfused) return;
  for (const char* key : {"lora_mlp_kernel", "lora_qkv_kernel", "lora_o_kernel"}) keys[key] = false;
}

void write_axolotl_kernels(SettingsSheet& sheet) {
  const models::Workload& workload = sheet.workload;
  const std::optional<models::Lora>& lora = workload.fine_tuning.lora;
  Json& keys = sheet.keys;
  const bool needs_liger =
      workload.fusion == models::Fusion::fused && (!lora || lora->base == models::BaseFormat::int8);
  if (needs_liger) keys.update({{"liger_rope", true}, {"liger_rms_norm", true}, {"liger_glu_activation", true}});
  if (workload.loss == models::Loss::fused) keys["liger_cross_entropy"] = true;
  if (needs_liger || workload.loss == models::Loss::fused)
    keys["plugins"].push_back("axolotl.integrations.liger.LigerPlugin");
  if (workload.loss == models::Loss::chunked)
    keys["plugins"].push_back("axolotl.integrations.cut_cross_entropy.CutCrossEntropyPlugin");
}

void write_axolotl_layout(SettingsSheet& sheet) {
  const sim::Parallelism& parallel = sheet.parallel;
  Json& keys = sheet.keys;
  KeyTable("axolotl", "layout").write(sheet.leaves, keys);
  if (const int degree = sheet.degree(models::Axis::expert); degree > 1) {
    keys["expert_parallel_size"] = degree;
    keys["expert_parallel_backend"] = sheet.workload.experts.forwards() ? "deep_ep" : "torch";
    keys["plugins"].push_back("axolotl.integrations.expert_parallel.ExpertParallelPlugin");
  }
  // Axolotl refuses bitsandbytes' optimizer under FSDP2 and tensor parallelism, and takes torchao's.
  if (keys.value("optimizer", "") == "adamw_bnb_8bit" &&
      (keys.contains("fsdp") || sheet.degree(models::Axis::tensor) > 1))
    keys["optimizer"] = "adamw_torch_8bit";
  if (keys.erase("fsdp") == 0) return;
  keys["fsdp_version"] = 2;
  keys["fsdp_config"] = {{"auto_wrap_policy", "TRANSFORMER_BASED_WRAP"},
                         {"reshard_after_forward", parallel.reshard_ranks().has_value()},
                         {"offload_params", parallel.options.offload == sim::Offload::all}};
  if (sheet.replicas() == 1) return;
  keys["dp_replicate_size"] = sheet.replicas();
  keys["dp_shard_size"] = std::max(1, parallel.shard_ranks() / sheet.degree(models::Axis::context));
}

}  // namespace

void translate_axolotl(const Value& config, Translation& translation) {
  ForeignKeys keys(config, translation);
  keys.mark_harmless({program_key});
  for (const char* key : {"base_model", "base_model_config"}) {
    if (const std::optional<Value> model = keys.find(key)) translation.set("model", model->text());
  }
  const bool runs_deepspeed = translate_trainer("axolotl", keys, translation);
  translate_objective(keys, translation);
  translate_batch(keys, config, translation);
  translate_number_formats(keys, translation);
  translate_unfrozen(keys, translation);
  translate_adapter(keys, translation);
  translate_kernels(keys, translation);
  translate_distribution(keys, runs_deepspeed, translation);
  translate_embeddings(keys, translate_attention(keys, translation), translation);
  keys.classify_unread_keys("axolotl");
}

void write_axolotl(SettingsSheet& sheet) {
  const models::Workload& workload = sheet.workload;
  const bool is_dpo = workload.objective == models::Objective::dpo;
  const bool is_reward = workload.objective == models::Objective::reward;
  const char* kind = is_dpo ? "chat_template.default" : is_reward ? "bradley_terry.chat_template" : "completion";
  Json& keys = sheet.keys = {{"base_model", sheet.model},
                             {"datasets", Json::array({{{"path", "YOUR_DATASET"}, {"type", kind}}})},
                             {"learning_rate", 0.0001}};
  KeyTable("axolotl", "script").write(sheet.leaves, keys);
  write_trainer("axolotl", sheet);
  keys["pad_to_sequence_len"] = workload.typical_length() == workload.sequence_length;
  if (workload.block_matmul_format == NumberFormat::fp8) keys["fp8"] = true;
  if (is_dpo) keys.update({{"rl", "dpo"}, {"precompute_ref_log_probs", !sheet.training.runs_reference}});
  if (is_reward)
    keys.update({{"reward_model", true}, {"model_type", "AutoModelForSequenceClassification"}, {"num_labels", 1}});
  sheet.instructions.emplace_back("Fill in YOUR_DATASET and its type, and choose the learning rate.");
  if (is_dpo && !sheet.training.runs_reference)
    sheet.instructions.emplace_back("For ORPO or SimPO, name it as rl, and remove precompute_ref_log_probs.");
  if (workload.fine_tuning.lora) write_axolotl_adapter(*workload.fine_tuning.lora, sheet);
  write_axolotl_kernels(sheet);
  write_axolotl_layout(sheet);
  if (sheet.training.allocator == sim::AllocatorKind::standard)
    sheet.environment.emplace_back("PYTORCH_CUDA_ALLOC_CONF=expandable_segments:False");
  sheet.instructions.push_back(fmt::format("Launch: {} -m axolotl.cli.train FILE", torchrun_words(sheet)));
}

}  // namespace steptime::frameworks
