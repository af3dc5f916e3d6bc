// LLaMA-Factory's configs. Its v1 trainer has a loop of its own, and groups its keys in objects that each have a
// `name`. Source: LLaMA-Factory 0.9.5, hparams/, model/adapter.py, model/model_utils/ and v1/.
#include <boost/algorithm/string/replace.hpp>
#include <fmt/ranges.h>

#include "core/plain_text.hpp"
#include "frameworks/tools/trainer.hpp"

namespace steptime::frameworks {
namespace {

/// LLaMA-Factory takes a list either as such, or as names between commas.
std::vector<std::string> comma_names(const std::optional<Value>& list) {
  std::vector<std::string> names;
  for (const Value& entry : listed(list)) {
    std::string text = entry.text();
    std::ranges::replace(text, ',', ' ');
    std::ranges::move(entry.located([&] { return words_of(text); }), std::back_inserter(names));
  }
  return names;
}

bool has_vision_tower(const Translation& translation) {
  const std::optional<models::Model> model = translation.model();
  return model && model->transformer() != nullptr && model->transformer()->tower;
}

/// The target "all" is every nn.Linear but the head, the projector and a frozen vision tower.
void translate_factory_lora(ForeignKeys& keys, bool freezes_tower, Translation& translation) {
  KeyTable("llama-factory", "lora").read(keys, translation);
  const std::vector<std::string> targets = comma_names(keys.find_any({"lora_target", "target_modules"}));
  if (!targets.empty() && targets != std::vector<std::string>{"all"}) {
    set_peft_targets(targets, translation);
  } else if (freezes_tower && has_vision_tower(translation)) {
    translation.set("training.lora.targets", R"(/language_model\.layers\.\d+\.(?!mlp\.experts).*proj\w*$/)");
  } else {
    translation.set("training.lora.targets", Json::array({models::every_linear}));
  }
  if (const auto saved = comma_names(keys.find_any({"additional_target", "modules_to_save"})); !saved.empty())
    translation.set("training.lora.modules_to_save", saved);
}

/// A positive count trains the last layers, and a negative one the first.
void translate_frozen_layers(ForeignKeys& keys, const Value& method, Translation& translation) {
  const std::optional<Value> stated = keys.find("freeze_trainable_layers");
  const Count count = stated ? stated->integer(-max_layers, max_layers) : 2;
  std::vector<std::string> modules = comma_names(keys.find("freeze_trainable_modules"));
  std::vector<std::string> patterns = comma_names(keys.find("freeze_extra_modules"));
  const std::optional<models::Model> model = translation.model();
  if (!model) return keys.mark_not_modelled(method, "needs the model's count of layers; import again with the model");
  const Count layers = model->layer_count();
  const std::string range = count > 0 ? fmt::format("{}-{}", std::max<Count>(0, layers - count), layers - 1)
                                      : fmt::format("0-{}", std::clamp<Count>(-count, 1, layers) - 1);
  if (modules.empty()) modules = {"all"};
  for (const std::string& module : modules)
    patterns.push_back(module == "all" ? "layers." + range : fmt::format("layers.{}.{}", range, module));
  translation.set("training.trainable", patterns);
}

void translate_factory_bits(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> bits = keys.find("quantization_bit");
  const std::optional<Value> method = keys.find_any({"quantization_method", "name"});
  if (!bits) return;
  if (translation.get("training.lora").is_null()) return keys.mark_not_modelled(*bits, "is modelled only under LoRA");
  translation.set("training.lora.base", bits->count(1, 8) > 4 ? "int8" : "nf4");
  keys.expect_on({"double_quantization"});
  if (method && !mentions(method, "bnb") && !mentions(method, "bitsandbytes") && !mentions(method, "auto"))
    keys.mark_not_modelled(*method, "is not modelled, and is taken as bitsandbytes");
}

void translate_factory_method(ForeignKeys& keys, const Value& method, bool freezes_tower, Translation& translation) {
  const std::string name = method.spelling();
  if (name == "freeze") {
    translate_frozen_layers(keys, method, translation);
  } else if (name != "full") {
    if (name != "lora") keys.mark_not_modelled(method, "is not modelled, and is taken as LoRA");
    translate_factory_lora(keys, freezes_tower, translation);
  } else if (freezes_tower && has_vision_tower(translation)) {
    translation.set("training.frozen", R"(/\.(visual|vision_tower|multi_modal_projector)\./)");
  }
  keys.mark_harmless(
      {"lora_rank", "lora_target", "lora_dropout", "freeze_trainable_layers", "freeze_trainable_modules"});
}

void translate_factory_stage(ForeignKeys& keys, Translation& translation) {
  const std::string stage = keys.word("stage", "sft");
  const std::string loss = keys.word("pref_loss");
  if (stage == "dpo" || stage == "rm") translation.set("training.objective", stage == "rm" ? "reward" : "dpo");
  if (stage == "dpo" && (loss == "orpo" || loss == "simpo")) translation.set("training.reference_model", false);
  if (stage == "rm")
    keys.mark_not_modelled(keys.find("stage").value(), "also computes the language model's logits, which are left out");
  // Pre-training packs unless it is told not to, and only supervised training can mask.
  const bool is_neat = keys.is_on("neat_packing") && stage == "sft";
  const bool packs = is_neat || (stage == "pt" ? !keys.is_off("packing") : stage == "sft" && keys.is_on("packing"));
  translation.set("training.packing", packs);
  if (packs) translation.set("training.mask_packed_samples", is_neat);
  if (stage != "sft" && stage != "pt" && stage != "dpo" && stage != "rm")
    keys.find("stage").value().fail("is not modelled; steptime models pt, sft, dpo and rm");
}

void translate_factory_v1(ForeignKeys& keys, const Value& config, Translation& translation) {
  if (const std::optional<Value> model = keys.find("model")) translation.set("model", model->text());
  KeyTable("llama-factory", "v1").read(keys, translation);
  KeyTable("llama-factory", "script").read(keys, translation);
  translation.set("training.precision.compute", keys.is_off("bf16") ? "fp32" : "bf16");
  ForeignKeys& adapter = keys.inside("peft_config");
  translate_factory_method(adapter, adapter.find("name").value_or(config.stand_in("peft_config", "full")), false,
                           translation);
  translate_factory_bits(keys.inside("quant_config"), translation);
  ForeignKeys& kernels = keys.inside("kernel_config");
  kernels.mark_harmless({"include_kernels"});
  if (kernels.word("name") == "liger_kernel") {
    translation.set("training.kernels", "fused");
  }
  ForeignKeys& layout = keys.inside("dist_config");
  if (const std::optional<Value> file = layout.find("config_file")) translation.references.push_back(*file);
  if (layout.word("name") == "fsdp2") {
    translation.set("parallel.strategy", "fsdp");
    translation.set("parallel.gradient_sync", "every");
    layout.copy_flag("reshard_after_forward", "parallel.reshard_after_forward");
  }
  layout.mark_harmless({"cp_mode"});
  translate_ulysses(layout, "cp_size", translation);
  keys.mark_not_modelled(config, "is for the v1 trainer, whose own loop is taken to cost what Trainer's does");
}

}  // namespace

void translate_llama_factory(const Value& config, Translation& translation) {
  ForeignKeys keys(config, translation);
  keys.mark_harmless({program_key});
  if (keys.is_any_on({"export_dir", "infer_backend"}) || (keys.is_on("do_predict") && !keys.is_on("do_train")))
    config.fail("exports or runs a model, and trains nothing");
  if (config.member("model") || config.member("dist_config") || config.member("peft_config")) {
    translate_factory_v1(keys, config, translation);
  } else {
    translate_training_arguments("llama-factory", keys, config, translation);
    if (keys.is_on("pure_bf16")) {
      translation.loaded_format = NumberFormat::bf16;
      translation.set("training.precision.compute", "bf16");
    }
    if (keys.is_on("fp8")) translation.set("training.precision.compute", "fp8");
    if (keys.is_on("use_muon")) translation.set("training.optimizer", "muon");
    keys.mark_harmless({"fp8_backend", "freeze_multi_modal_projector"});
    translate_factory_stage(keys, translation);
    // Only supervised training can do without whole logits.
    const bool needs_logits = !translation.get("training.objective").is_null();
    translate_liger(keys, !needs_logits, translation);
    if (keys.is_on("enable_liger_kernel")) {
      if (translation.get("training.kernels").is_null()) translation.set("training.kernels", "fused");
      if (!needs_logits) translation.set("training.loss", "chunked");
    }
    translate_factory_method(keys, keys.find("finetuning_type").value_or(config.stand_in("finetuning_type", "lora")),
                             !keys.is_off("freeze_vision_tower"), translation);
    translate_factory_bits(keys, translation);
  }
  note_lengths(config, translation);
  keys.classify_unread_keys("llama-factory");
}

void write_llama_factory(SettingsSheet& sheet) {
  const models::Workload& workload = sheet.workload;
  const std::optional<models::Lora>& lora = workload.fine_tuning.lora;
  const bool is_supervised = workload.objective == models::Objective::language_model;
  Json& keys = sheet.keys = {{"model_name_or_path", sheet.model},
                             {"stage", is_supervised                                  ? "sft"
                                       : workload.objective == models::Objective::dpo ? "dpo"
                                                                                      : "rm"},
                             {"do_train", true},
                             {"dataset", "YOUR_DATASET"},
                             {"template", "default"},
                             {"finetuning_type", lora ? "lora" : "full"}};
  KeyTable("llama-factory", "script").write(sheet.leaves, keys);
  write_trainer("llama-factory", sheet);
  if (workload.is_packed && workload.masks_samples) keys["neat_packing"] = true;
  const bool lacks_reference = workload.objective == models::Objective::dpo && !sheet.training.runs_reference;
  if (lacks_reference) keys["pref_loss"] = "simpo";
  if (workload.fusion == models::Fusion::fused && (workload.loss == models::Loss::chunked) == is_supervised) {
    keys["enable_liger_kernel"] = true;
  } else {
    write_liger(sheet, is_supervised);
  }
  if (!lora && sheet.training.master == NumberFormat::bf16) keys["pure_bf16"] = true;
  if (workload.block_matmul_format == NumberFormat::fp8) keys["fp8"] = true;
  if (sheet.training.optimizer.name == "muon") keys["use_muon"] = true;
  if (const auto* model = sheet.scenario.model.transformer(); model != nullptr && model->tower)
    keys["freeze_vision_tower"] = !workload.fine_tuning.frozen.empty();
  if (lora) {
    KeyTable("llama-factory", "lora").write(sheet.leaves, keys);
    const bool is_all = lora->targets.empty() || lora->targets == std::vector{std::string(models::every_linear)};
    const auto targets = sheet.leaves.at("training.lora.targets").get<std::vector<std::string>>();
    keys["lora_target"] = is_all ? "all" : fmt::format("{}", fmt::join(targets, ","));
    if (!lora->modules_to_save.empty())
      keys["additional_target"] = fmt::format("{}", fmt::join(lora->modules_to_save, ","));
    if (lora->base != models::BaseFormat::plain)
      keys["quantization_bit"] = lora->base == models::BaseFormat::nf4 ? 4 : 8;
  }
  // OmegaConf would expand ${...} in a path.
  keys["model_name_or_path"] = boost::replace_all_copy(sheet.model, "${", "\\${");
  const topologies::Cluster& cluster = sheet.scenario.platform.cluster;
  sheet.environment.insert(sheet.environment.end(), {"FORCE_TORCHRUN=1", fmt::format("NNODES={}", cluster.nodes.size()),
                                                     fmt::format("NPROC_PER_NODE={}", cluster.nodes.front().gpus)});
  sheet.instructions = {"Fill in YOUR_DATASET, and the model's template.", "Launch: llamafactory-cli train FILE"};
  if (lacks_reference)
    sheet.instructions.emplace_back("Only SimPO and ORPO run without a reference; choose one as pref_loss.");
}

}  // namespace steptime::frameworks
