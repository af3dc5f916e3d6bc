// TRL's SFT, DPO and reward trainers. A config does not name its trainer, so the objective is told from its keys.
// Source: TRL 1.20.0, trainer/ and scripts/.
#include "frameworks/tools/trainer.hpp"

namespace steptime::frameworks {
namespace {

void translate_trl_objective(ForeignKeys& keys, const Value& config, Translation& translation) {
  const std::string name = keys.word(program_key, std::filesystem::path(config.origin().name).stem().string());
  const bool has_sft_keys =
      keys.find_any({"packing", "dataset_text_field", "assistant_only_loss", "completion_only_loss"}).has_value();
  const auto is_named = [&](std::string_view part) {
    return !has_sft_keys && name.find(part) != std::string::npos && name.find("sft") == std::string::npos;
  };
  const std::optional<Value> loss = keys.find("loss_type");
  const bool classifies = keys.word("lora_task_type") == "SEQ_CLS";
  const bool has_pairs = keys.find_any({"beta", "precompute_ref_log_probs", "max_prompt_length"}) ||
                         (loss && !mentions(loss, "nll") && !mentions(loss, "dft"));
  if (keys.find_any({"num_generations", "reward_funcs", "use_vllm", "desirable_weight", "num_ppo_epochs"}) ||
      is_named("grpo") || is_named("kto"))
    config.fail("trains by generating, or by KTO, and steptime models only supervised training, DPO and reward models");
  const bool is_reward = classifies || keys.find("center_rewards_coefficient") || (!has_pairs && is_named("reward"));
  const bool is_dpo = !is_reward && (has_pairs || is_named("dpo") || is_named("orpo"));
  if (is_reward || is_dpo) translation.set("training.objective", is_reward ? "reward" : "dpo");
  if (is_dpo && (keys.is_on("precompute_ref_log_probs") || is_named("orpo")))
    translation.set("training.reference_model", false);
  translation.notes.push_back(config.message(
      fmt::format("is taken for TRL's {}Trainer; if it is not, set training.objective", is_reward ? "Reward"
                                                                                        : is_dpo  ? "DPO"
                                                                                                  : "SFT")));
}

void translate_trl_adapter(ForeignKeys& keys, Translation& translation) {
  const bool is_4_bit = keys.is_on("load_in_4bit");
  const bool is_8_bit = keys.is_on("load_in_8bit");
  if (!keys.is_on("use_peft")) {
    if (is_4_bit || is_8_bit)
      keys.mark_not_modelled(keys.find(is_4_bit ? "load_in_4bit" : "load_in_8bit").value(),
                             "is modelled only under LoRA");
    return keys.mark_harmless({"lora_r", "lora_dropout", "lora_target_modules", "lora_modules_to_save"});
  }
  KeyTable("trl", "lora").read(keys, translation);
  if (is_4_bit || is_8_bit) translation.set("training.lora.base", is_4_bit ? "nf4" : "int8");
  if (is_4_bit && !keys.is_on("use_bnb_nested_quant"))
    keys.mark_not_modelled(keys.find("load_in_4bit").value(),
                           "is taken with nested quantization; without it the base is 9% larger");
  translate_peft_targets(keys.find("lora_target_modules"), translation);
  if (keys.is_on("lora_modules_to_save"))
    translation.set("training.lora.modules_to_save", keys.find("lora_modules_to_save").value().json());
}

/// TRL loads a model in fp32 unless it is told otherwise. "auto" keeps the checkpoint's format, which is mostly bf16.
void translate_trl_loading(ForeignKeys& keys, Translation& translation) {
  ForeignKeys& loading = keys.inside("model_init_kwargs");
  KeyTable("transformers", "script").read(loading, translation);
  if (loading.is_on("use_kernels") && translation.get("training.kernels").is_null())
    translation.set("training.kernels", "fused");
  translation.loaded_format = NumberFormat::fp32;
  for (ForeignKeys* place : {&keys, &loading}) {
    const std::optional<Value> format = place->find_any({"dtype", "torch_dtype"});
    if (mentions(format, "float16")) translation.loaded_format = NumberFormat::fp16;
    if (mentions(format, "bfloat16") || place->is_auto("dtype") || place->is_auto("torch_dtype"))
      translation.loaded_format = NumberFormat::bf16;
  }
}

}  // namespace

void translate_trl(const Value& config, Translation& translation) {
  ForeignKeys keys(config, translation);
  translate_training_arguments("trl", keys, config, translation);
  if (const std::optional<Value> length = config.member("max_length"); length && length->is_null())
    keys.mark_not_modelled(*length,
                           "sets no limit, and is taken as 1024; set training.sequence_length to the longest sample");
  if (!keys.find("bf16") && !keys.is_on("fp16")) translation.set("training.precision.compute", "bf16");
  translate_liger(keys, false, translation);
  translate_trl_objective(keys, config, translation);
  translate_trl_adapter(keys, translation);
  translate_trl_loading(keys, translation);
  if (const std::optional<Value> variables = keys.find("env"); mentions(variables, "expandable_segments:True"))
    translation.set("training.allocator", "expandable");
  if (keys.word("packing_strategy") == "wrapped" && keys.is_on("packing"))
    translation.set("training.mask_packed_samples", false);
  note_lengths(config, translation);
  keys.classify_unread_keys("trl");
}

void write_trl(SettingsSheet& sheet) {
  const models::Objective objective = sheet.workload.objective;
  const std::optional<models::Lora>& lora = sheet.workload.fine_tuning.lora;
  Json& keys = sheet.keys = {{"model_name_or_path", sheet.model}, {"dataset_name", "YOUR_DATASET"}};
  keys["dtype"] = torch_dtype(!lora          ? sheet.training.master
                              : lora->upcast ? NumberFormat::fp32
                                             : sheet.workload.compute);
  KeyTable("trl", "script").write(sheet.leaves, keys);
  write_trainer("trl", sheet);
  write_liger(sheet, false);
  if (objective != models::Objective::language_model) keys.erase("packing");
  if (!sheet.workload.masks_samples) keys["packing_strategy"] = "wrapped";
  if (objective == models::Objective::dpo) keys["precompute_ref_log_probs"] = !sheet.training.runs_reference;
  if (objective == models::Objective::reward) keys["lora_task_type"] = "SEQ_CLS";
  if (lora) {
    keys["use_peft"] = true;
    KeyTable("trl", "lora").write(sheet.leaves, keys);
    keys["lora_target_modules"] = peft_targets(sheet);
    if (!lora->modules_to_save.empty()) keys["lora_modules_to_save"] = lora->modules_to_save;
    write_quantized_base(*lora, keys);
    if (lora->base == models::BaseFormat::nf4) keys["use_bnb_nested_quant"] = true;
  }
  sheet.instructions = {
      "Fill in YOUR_DATASET.",
      fmt::format("Launch: {} -m trl.scripts.{} --config FILE", torchrun_words(sheet),
                  objective == models::Objective::language_model ? "sft" : models::objectives.name(objective))};
}

}  // namespace steptime::frameworks
