#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "frameworks/importers.hpp"
#include "frameworks/key_table.hpp"
#include "frameworks/writers.hpp"

namespace steptime::frameworks {
namespace {

void translate_offload(ForeignKeys& zero, Count stage, Translation& translation) {
  const auto is_offloaded = [&](std::string_view key, std::string_view older_key) {
    ForeignKeys& keys = zero.inside(key);
    const std::optional<Value> device = keys.find("device");
    if (device && device->spelling() == "nvme")
      keys.mark_not_modelled(*device, "NVMe is not modelled, and is taken as the host's memory");
    if (const std::optional<Value> ratio = keys.find("ratio"); ratio && ratio->number(0, 1) < 1)
      keys.mark_not_modelled(*ratio, "is not modelled; all of it is offloaded");
    const bool is_on = zero.is_on(older_key) || keys.is_on("device");
    if (is_on) keys.expect_on({"pin_memory"});
    keys.mark_harmless({"pin_memory"});
    return is_on;
  };
  const bool optimizer = is_offloaded("offload_optimizer", "cpu_offload");
  const bool parameters = is_offloaded("offload_param", "cpu_offload_param") && stage == 3;
  const std::optional<Value> place = zero.find(zero.find("offload_param") ? "offload_param" : "cpu_offload_param");
  set_deepspeed_offload(zero, optimizer && stage > 0, parameters ? place : std::nullopt, translation);
}

/// Returns whether an "auto" size needed the hidden size, and that was not given.
bool translate_zero(ForeignKeys& zero, std::optional<Count> hidden_size, Translation& translation) {
  const std::optional<Value> stated_stage = zero.find("stage");
  const Count stage = stated_stage ? stated_stage->integer(0, 3) : zero.is_auto("stage") ? 3 : 0;
  if (!zero.is_auto("stage")) translation.set("parallel.strategy", stage == 0 ? "ddp" : fmt::format("zero{}", stage));
  if (stage > 0) zero.copy_flag("overlap_comm", "parallel.overlap");
  zero.mark_harmless({"overlap_comm"});
  translate_offload(zero, stage, translation);

  bool needs_model = false;
  const double width = real(hidden_size.value_or(0));
  const auto fill_auto = [&](std::string_view key, std::string_view path, double automatic) {
    if (zero.is_auto(key) && hidden_size) translation.set(path, static_cast<Count>(automatic));
    needs_model = needs_model || (zero.is_auto(key) && !hidden_size);
  };
  KeyTable("deepspeed", "zero").read(zero, translation);
  fill_auto("reduce_bucket_size", "parallel.bucket_elements", width * width);
  if (stage == 3) {
    KeyTable("deepspeed", "stage 3").read(zero, translation);
    fill_auto("prefetch_bucket_size", "parallel.prefetch_elements", 0.9 * width * width);
    fill_auto("param_persistence_threshold", "parallel.persistent_elements", 10 * width);
    zero.copy_count("mics_shard_size", "parallel.shard_group");
    // A sub_group_size of 0 updates one tensor at a time, which needs almost no memory.
    if (translation.get("parallel.update_elements") == 0) translation.set("parallel.update_elements", 1);
  } else {
    zero.mark_harmless({"prefetch_bucket_size", "param_persistence_threshold", "max_live_parameters",
                        "max_reuse_distance", "sub_group_size"});
  }
  zero.expect_on({"contiguous_gradients", "reduce_scatter", "use_multi_rank_bucket_allreduce", "allgather_partitions"});
  return needs_model;
}

void translate_precision(ForeignKeys& keys, const Value& config, Translation& translation) {
  bool is_left_open = false;
  for (const auto& [key, format] : {std::pair{"fp16", "fp16"}, {"bfloat16", "bf16"}, {"bf16", "bf16"}}) {
    ForeignKeys& block = keys.inside(key);
    const std::optional<Value> enabled = block.find("enabled");
    if (enabled && enabled->boolean()) {
      if (!translation.get("training.precision").is_null() && translation.get("training.precision.compute") != format)
        enabled->fail("fp16 and bf16 cannot both be enabled");
      translation.set("training.precision.compute", format);
    }
    is_left_open = is_left_open || block.is_auto("enabled");
    const bool has_narrow_moments = block.is_on("bf16_optimizer_states");
    if (block.is_on("bf16_master_weights_and_grads") && !block.is_off("enabled")) {
      translation.set("training.precision.master", "bf16");
      if (!has_narrow_moments) translation.set("training.optimizer.state_size", "4 B");
    }
  }
  if (!is_left_open && translation.get("training.precision.compute").is_null())
    translation.fp32_by_default = config.message("turns neither bf16 nor fp16 on");
  if (const std::optional<Value> type = keys.find("communication_data_type"))
    translation.set(
        "training.precision.reduce",
        number_formats.name(type->spelling() == "bfp16" ? NumberFormat::bf16 : type->choice(number_formats)));
  keys.inside("data_types");
}

void translate_optimizer(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> type = keys.find("type");
  const bool is_torch_adam = keys.inside("params").is_on("torch_adam");
  if (!type) return;
  for (const std::string_view name : {"adamw", "adam", "lamb", "sgd"}) {
    if (same_name(type->spelling(), name))
      return translation.set("training.optimizer.preset",
                             is_torch_adam && name.starts_with("adam") ? "adamw-foreach" : name);
  }
  keys.mark_not_modelled(*type, "is not modelled, and is taken as adamw");
}

}  // namespace

void set_deepspeed_offload(ForeignKeys& keys, bool optimizer, const std::optional<Value>& parameters,
                           Translation& translation) {
  if (optimizer) {
    translation.set("parallel.offload", parameters ? "all" : "optimizer");
  } else if (parameters) {
    keys.mark_not_modelled(*parameters,
                           "is modelled only with the optimizer's offload; the parameters stay on the GPU");
  }
}

bool chooses_precision(Section& scenario, const sim::Software& software) {
  return !software.entries("turns_16_bits_on").empty() ||
         scenario.section("training").section("precision", "compute").peek("compute").has_value();
}

bool is_deepspeed_config(const Value& config) {
  const auto has = [&](std::string_view key) { return config.member(key).has_value(); };
  const auto has_block = [&](std::string_view key) { return has(key) && config.member(key)->is_object(); };
  return std::ranges::any_of(Names{"zero_optimization", "train_batch_size", "train_micro_batch_size_per_gpu"}, has) ||
         std::ranges::any_of(Names{"bf16", "bfloat16", "fp16"}, has_block);
}

bool translate_deepspeed(const Value& config, std::optional<Count> hidden_size, Translation& translation) {
  ForeignKeys keys(config, translation);
  translation.set("parallel.framework", "deepspeed");
  const bool needs_model = translate_zero(keys.inside("zero_optimization", "stage3_"), hidden_size, translation);
  KeyTable("deepspeed").read(keys, translation);
  keys.copy_count("train_batch_size", "training.global_batch");
  // Accumulation follows from the two batch sizes and the GPU count. Keeping all three would pin the GPU count.
  if (!translation.get("training.micro_batch").is_null() && !translation.get("training.accumulation").is_null() &&
      !translation.get("training.global_batch").is_null()) {
    translation.scenario["training"].erase("accumulation");
    translation.implied_accumulation = keys.find("gradient_accumulation_steps");
  }
  translate_precision(keys, config, translation);
  translate_optimizer(keys.inside("optimizer"), translation);
  keys.inside("tensor_parallel").copy_count("autotp_size", "parallel.tensor", 2);
  translate_ulysses(keys, "sequence_parallel_size", translation);
  keys.inside("activation_checkpointing");
  keys.classify_unread_keys("deepspeed");
  return needs_model;
}

std::optional<Value> inherit_deepspeed_config(Section& scenario, const sim::Software& software,
                                              const models::Model& model, std::vector<std::string>& not_modelled) {
  const std::optional<Value> reference = scenario.section("parallel").peek("deepspeed_config");
  if (!reference) return std::nullopt;
  const Value config = reference->is_object() ? *reference : reference->located([&] {
    return Value::from_file(reference->file_path(), scenario.files());
  });
  Translation translation;
  translate_deepspeed(config, model.hidden_size(), translation);
  if (translation.scenario["parallel"].size() == 2 && !translation.scenario.contains("training") &&
      !is_deepspeed_config(config) && !translation.not_modelled.empty())
    config.fail("has none of DeepSpeed's keys");
  std::ranges::move(translation.not_modelled, std::back_inserter(not_modelled));
  if (translation.fp32_by_default && !chooses_precision(scenario, software)) {
    translation.set("training.precision.compute", "fp32");
    scenario.warn({.message = *translation.fp32_by_default + ", so the job runs in fp32"});
  }

  for (const char* part : {"parallel", "training"}) {
    const Section own = scenario.section(part);
    const Json stated = translation.scenario.value(part, Json::object());
    for (const auto& entry : stated.items()) {
      const std::optional<Value> value = own.peek(entry.key());
      if (value && !entry.value().is_object() && value->json() != entry.value())
        scenario.warn(value->warning(
            fmt::format("overrules {} in {}", Value(entry.value(), {}).spelling(), config.origin().name)));
    }
  }
  if (const Section training = scenario.section("training");
      (training.peek("global_batch") || training.peek("accumulation")) && translation.scenario.contains("training")) {
    for (const char* key : {"global_batch", "accumulation"}) translation.scenario["training"].erase(key);
    translation.implied_accumulation.reset();
  }
  scenario.inherit(Value(std::move(translation.scenario), {config.origin().name, {}, true}));
  return translation.implied_accumulation;
}

std::optional<Diagnostic> accumulation_warning(const std::optional<Value>& implied, Count accumulation) {
  if (!implied || implied->count(1, Count{1} << 49) == accumulation) return std::nullopt;
  return implied->warning(
      fmt::format("is for another count of GPUs; on these, train_batch_size takes {}", accumulation));
}

Json deepspeed_config(const SettingsSheet& sheet) {
  const sim::Parallelism& parallel = sheet.parallel;
  const NumberFormat compute = sheet.workload.compute;
  Json config;
  KeyTable("deepspeed").write(sheet.leaves, config);
  if (compute != NumberFormat::fp32) config[std::string(number_formats.name(compute))]["enabled"] = true;
  if (sheet.training.reduce != compute) config["communication_data_type"] = number_formats.name(sheet.training.reduce);
  if (sheet.degree(models::Axis::tensor) > 1)
    config["tensor_parallel"]["autotp_size"] = sheet.degree(models::Axis::tensor);

  Json zero{{"stage", static_cast<int>(parallel.framework.sharding)}};
  KeyTable("deepspeed", "zero").write(sheet.leaves, zero);
  if (parallel.framework.sharding != sim::Sharding::none) zero["overlap_comm"] = parallel.options.overlap;
  if (parallel.framework.sharding == sim::Sharding::parameters)
    KeyTable("deepspeed", "stage 3").write(sheet.leaves, zero);
  const Json on_host{{"device", "cpu"}, {"pin_memory", true}};
  if (parallel.options.offload != sim::Offload::none) zero["offload_optimizer"] = on_host;
  if (parallel.options.offload == sim::Offload::all) zero["offload_param"] = on_host;
  config["zero_optimization"] = std::move(zero);
  return config;
}

void write_deepspeed(SettingsSheet& sheet) {
  sheet.keys = deepspeed_config(sheet);
  if (const std::string& name = sheet.training.optimizer.name; name == "adamw" || name == "adam" || name == "lamb")
    sheet.keys["optimizer"]["type"] = name;
  sheet.instructions.emplace_back("Give this file to deepspeed.initialize(), or to Trainer as its deepspeed argument.");
}

}  // namespace steptime::frameworks
