#include "frameworks/tools/trainer.hpp"

#include <boost/algorithm/string/erase.hpp>
#include <fmt/ranges.h>

#include "core/plain_text.hpp"

namespace steptime::frameworks {

bool translate_trainer(std::string_view tool, ForeignKeys& keys, Translation& translation) {
  KeyTable(tool).read(keys, translation);
  KeyTable(tool, "script").read(keys, translation);
  if (const std::optional<Value> optimizer = keys.find_any({"optim", "optimizer"}); mentions(optimizer, "paged"))
    keys.mark_not_modelled(*optimizer, "paging is not modelled; all the state stays on the GPU");
  if (keys.is_any_on({"torch_compile", "torch_compile_backend"}) || keys.is_auto("torch_compile"))
    translation.set("training.kernels", "compiled");
  // Trainer turns TF32 on beside torch.compile, except under fp16.
  const bool is_tf32_implied = translation.get("training.kernels") == "compiled" && !keys.is_on("fp16");
  if (keys.is_on("tf32") || keys.is_off("tf32") || is_tf32_implied)
    translation.set("training.allow_tf32", !keys.is_off("tf32"));
  for (const char* key : {"gradient_checkpointing_kwargs", "activation_checkpointing_kwargs"}) keys.inside(key);

  if (keys.is_on("deepspeed")) translation.references.push_back(keys.find("deepspeed").value());
  const bool runs_deepspeed = translation.has_deepspeed || !translation.references.empty();
  if (const std::optional<Value> cap = keys.find("ddp_bucket_cap_mb");
      cap && !runs_deepspeed && !keys.is_any_on({"fsdp", "fsdp_config"}))
    translation.set("parallel.bucket_size", fmt::format("{} MiB", cap->count(1, 1 << 20)));
  if (keys.inside("accelerator_config").inside("gradient_accumulation_kwargs").is_on("sync_each_batch") &&
      !runs_deepspeed)
    translation.set("parallel.gradient_sync", "every");
  return runs_deepspeed;
}

void translate_trainer_fsdp(ForeignKeys& keys, Count version, bool runs_deepspeed, Translation& translation) {
  const std::optional<Value> options = keys.find("fsdp");
  const std::optional<Value> config = keys.find("fsdp_config");
  if (config && runs_deepspeed) keys.mark_not_modelled(*config, "cannot run beside DeepSpeed");
  if (config && config->is_text())
    keys.mark_not_modelled(*config, "names a file, which is not read; put its keys in this config");
  ForeignKeys& fsdp = keys.inside(config && config->is_text() ? "" : "fsdp_config", "fsdp_");
  translate_fsdp(fsdp, {.version = version, .wraps_layers = true}, translation);
  if (mentions(options, "shard_grad_op") || mentions(options, "hybrid_shard_zero2"))
    translation.set("parallel.strategy", "zero2");
  if (mentions(options, "hybrid_shard")) translation.set("parallel.shard_group", "node");
  if (mentions(options, "no_shard")) translation.set("parallel.shard_group", 1);
  if (mentions(options, "offload")) translation.set("parallel.offload", "all");
}

void translate_training_arguments(std::string_view tool, ForeignKeys& keys, const Value& config,
                                  Translation& translation) {
  if (const std::optional<Value> model = keys.find("model_name_or_path")) translation.set("model", model->text());
  const bool runs_deepspeed = translate_trainer(tool, keys, translation);
  if (keys.is_on("fsdp")) translate_trainer_fsdp(keys, 2, runs_deepspeed, translation);
  keys.mark_harmless({"fsdp_config", program_key});
  const bool is_bf16 = keys.is_on("bf16");
  const bool is_fp16 = keys.is_on("fp16");
  if (is_bf16 && is_fp16) keys.find("fp16").value().fail("fp16 and bf16 cannot both be on");
  if (is_bf16 || is_fp16) {
    translation.set("training.precision.compute", is_bf16 ? "bf16" : "fp16");
  } else {
    translation.fp32_by_default = config.message("turns neither bf16 nor fp16 on");
  }
}

void translate_liger(ForeignKeys& keys, bool replaces_loss, Translation& translation) {
  ForeignKeys& kernels = keys.inside("liger_kernel_config");
  kernels.mark_harmless({"rope", "rms_norm", "swiglu", "geglu", "cross_entropy", "fused_linear_cross_entropy"});
  if (!keys.is_on("use_liger_kernel")) return;
  if (translation.get("training.kernels").is_null() && !(kernels.is_off("rms_norm") && kernels.is_off("swiglu")))
    translation.set("training.kernels", "fused");
  if (replaces_loss && !kernels.is_off("fused_linear_cross_entropy")) translation.set("training.loss", "chunked");
  if (replaces_loss && kernels.is_on("cross_entropy")) translation.set("training.loss", "fused");
}

void translate_peft_targets(const std::optional<Value>& modules, Translation& translation) {
  if (!modules) {
    const std::optional<models::Model> model = translation.model();
    const bool has_q_proj = !model || model->transformer() == nullptr ||
                            std::ranges::any_of(model->transformer()->modules,
                                                [](const auto& module) { return module.second.ends_with("q_proj"); });
    return translation.set("training.lora.targets", has_q_proj
                                                        ? Json::array({"q_proj", "v_proj"})
                                                        : Json(R"(/\.(c_attn|query_key_value|Wqkv|query|value)$/)"));
  }
  std::vector<std::string> names;
  for (const Value& entry : listed(modules)) names.push_back(entry.text());
  if (names == std::vector<std::string>{"all-linear"}) return;
  // To PEFT, one string is a regular expression for a module's whole name, and a list has the endings of names.
  if (!modules->is_text() || names.front().find_first_of(".*|[(") == std::string::npos)
    return set_peft_targets(names, translation);
  std::string expression = names.front();
  // A language model that stands in for a multimodal one lacks this level of names.
  if (const std::optional<models::Model> model = translation.model();
      model && !model->is_nested && model->transformer() != nullptr && !model->transformer()->tower) {
    for (const char* level : {"language_model.", "language_model\\."}) boost::erase_all(expression, level);
  }
  translation.set("training.lora.targets", fmt::format("/^(?:{})$/", expression));
}

void set_peft_targets(std::vector<std::string> names, Translation& translation) {
  if (const std::optional<models::Model> model = translation.model(); model && model->transformer() != nullptr) {
    const models::Graph graph = model->outline({models::Lora{.targets = {"*"}}});
    const auto absent = std::stable_partition(names.begin(), names.end(), [&](const std::string& name) {
      return name == models::every_linear || std::ranges::any_of(graph.tensors, [&](const models::Tensor& tensor) {
               return models::matches_pattern(tensor.name, name + ".lora_A");
             });
    });
    if (absent != names.begin() && absent != names.end()) {
      translation.not_modelled.push_back(fmt::format("adapters on {}, which this model is taken to lack",
                                                     excerpt(fmt::format("{}", fmt::join(absent, names.end(), ", ")))));
      names.erase(absent, names.end());
    }
  }
  translation.set("training.lora.targets", names);
}

void note_lengths(const Value& config, Translation& translation) {
  if (translation.get("training.mask_packed_samples") == false || translation.get("training.pad_to_length") == true)
    return;
  if (translation.get("training.packing") == true) {
    translation.notes.push_back(config.message(
        "packs its samples; attention is timed over whole sequences, unless training.mean_sequence_length is given"));
  } else {
    translation.lengths_vary = config.message(
        "samples are neither packed nor padded, and each is timed at the longest length unless "
        "training.mean_sequence_length is given");
  }
}

void translate_transformers(const Value& config, Translation& translation) {
  ForeignKeys keys(config, translation);
  translate_training_arguments("transformers", keys, config, translation);
  translate_liger(keys, true, translation);
  if (const std::optional<Value> format = keys.find_any({"dtype", "torch_dtype"}); mentions(format, "bfloat16"))
    translation.loaded_format = NumberFormat::bf16;
  if (keys.is_on("pad_to_max_length")) translation.set("training.pad_to_length", true);
  if (keys.is_on("max_seq_length")) note_lengths(config, translation);
  translation.notes.push_back(
      config.message("says nothing of adapters, which a script adds itself; see training.lora"));
  keys.classify_unread_keys("transformers");
}

void write_trainer(std::string_view tool, SettingsSheet& sheet) {
  const models::Workload& workload = sheet.workload;
  const sim::Parallelism& parallel = sheet.parallel;
  Json& keys = sheet.keys;
  KeyTable(tool).write(sheet.leaves, keys);
  if (sheet.training.optimizer.name == "adamw-8bit" && sheet.training.optimizer.embedding_state_size == Bytes(1))
    keys[keys.contains("optim") ? "optim" : "optimizer"] = "adamw_torch_8bit";
  keys["bf16"] = workload.compute == NumberFormat::bf16;
  if (workload.compute == NumberFormat::fp16) keys["fp16"] = true;
  if (workload.compute == NumberFormat::fp32) keys["tf32"] = workload.block_matmul_format == NumberFormat::tf32;
  const bool is_tf32_implied = tool == "axolotl" || workload.fusion == models::Fusion::compiled;
  if (const bool allows = workload.uncast_matmul_format == NumberFormat::tf32;
      sheet.leaves.contains("training.allow_tf32") && (allows || is_tf32_implied))
    keys["tf32"] = allows;
  if (workload.fusion == models::Fusion::compiled) keys["torch_compile"] = true;
  keys["output_dir"] = "outputs";

  if (parallel.framework.name == "deepspeed") {
    keys["deepspeed"] = deepspeed_config(sheet);
    return;
  }
  if (parallel.framework.sharding == sim::Sharding::parameters) {
    keys["fsdp"] = true;
    const Json launchers = fsdp_config(sheet);
    for (const auto& entry : launchers.items()) {
      const std::string key = entry.key().substr(std::string_view("fsdp_").size());
      keys["fsdp_config"][key == "offload_params" ? "cpu_offload" : key] = entry.value();
    }
  } else if (const std::optional<Bytes> cap = parallel.options.buckets.size;
             cap && parallel.options.buckets.first_size.value_or(*cap) == *cap) {
    keys["ddp_bucket_cap_mb"] = std::max<Count>(1, cap->count() / mebibytes(1).count());
  }
  if (parallel.options.gradient_sync == sim::GradientSync::every)
    keys["accelerator_config"]["gradient_accumulation_kwargs"]["sync_each_batch"] = true;
}

void write_liger(SettingsSheet& sheet, bool replaces_loss) {
  const bool fuses_layers = sheet.workload.fusion == models::Fusion::fused;
  const bool is_chunked = replaces_loss && sheet.workload.loss == models::Loss::chunked;
  const bool is_fused = replaces_loss && sheet.workload.loss == models::Loss::fused;
  if (!fuses_layers && !is_chunked && !is_fused) return;
  sheet.keys["use_liger_kernel"] = true;
  Json kernels = Json::object();
  if (!fuses_layers) kernels = {{"rope", false}, {"rms_norm", false}, {"swiglu", false}};
  if (replaces_loss && !is_chunked)
    kernels.update({{"fused_linear_cross_entropy", false}, {"cross_entropy", is_fused}});
  if (!kernels.empty()) sheet.keys["liger_kernel_config"] = std::move(kernels);
}

void write_quantized_base(const models::Lora& lora, Json& keys) {
  if (lora.base != models::BaseFormat::plain)
    keys[lora.base == models::BaseFormat::nf4 ? "load_in_4bit" : "load_in_8bit"] = true;
}

Json peft_targets(const SettingsSheet& sheet) {
  return sheet.workload.fine_tuning.lora.value().targets.empty() ? Json("all-linear")
                                                                 : sheet.leaves.at("training.lora.targets");
}

void write_transformers(SettingsSheet& sheet) {
  write_trainer("transformers", sheet);
  write_liger(sheet, true);
  sheet.instructions = {"In your script: args, = HfArgumentParser(TrainingArguments).parse_yaml_file(FILE)",
                        fmt::format("Launch: {} YOUR_SCRIPT", torchrun_words(sheet))};
}

}  // namespace steptime::frameworks
