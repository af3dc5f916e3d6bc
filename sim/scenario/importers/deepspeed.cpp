#include <fmt/format.h>

#include "sim/scenario/importers/importers.hpp"
#include "sim/scenario/importers/translation.hpp"

namespace steptime {
namespace {

void translate_offload(ForeignKeys& zero, Count stage, Translation& translation) {
  const auto is_offloaded = [&](std::string_view key, std::string_view older_key) {
    ForeignKeys keys = zero.inside(key);
    const std::optional<Value> device = keys.find("device");
    if (device && device->spelling() == "nvme")
      keys.leave_out(*device, "NVMe is not modelled, and is taken as the host's memory");
    if (const std::optional<Value> ratio = keys.find("ratio"); ratio && ratio->number(0, 1) < 1)
      keys.leave_out(*ratio, "is not modelled; all of it is offloaded");
    return zero.is_on(older_key) || keys.is_on("device");
  };
  const bool optimizer = is_offloaded("offload_optimizer", "cpu_offload");
  const bool parameters = is_offloaded("offload_param", "cpu_offload_param") && stage == 3;
  if (parameters && !optimizer)
    zero.leave_out(zero.find("offload_param").value_or(zero.find("stage").value()),
                   "is taken to offload the optimizer too");
  if (parameters || (optimizer && stage > 0)) translation.set("parallel.offload", parameters ? "all" : "optimizer");
}

/// Returns whether a size needed the hidden size.
bool translate_zero(ForeignKeys zero, std::optional<Count> hidden_size, Translation& translation) {
  const std::optional<Value> stated_stage = zero.find("stage");
  const Count stage = stated_stage ? stated_stage->integer(0, 3) : zero.is_auto("stage") ? 3 : 0;
  if (!zero.is_auto("stage")) translation.set("parallel.strategy", stage == 0 ? "ddp" : fmt::format("zero{}", stage));
  if (stage > 0) zero.copy_flag("overlap_comm", "parallel.overlap");
  translate_offload(zero, stage, translation);

  bool needs_model = false;
  const double width = real(hidden_size.value_or(0));
  const auto copy_size = [&](std::string_view key, std::string_view path, double automatic, Count least) {
    zero.copy_count(key, path, least);
    if (zero.is_auto(key) && hidden_size) translation.set(path, static_cast<Count>(automatic));
    needs_model = needs_model || (zero.is_auto(key) && !hidden_size);
  };
  copy_size("reduce_bucket_size", "parallel.bucket_elements", width * width, 1);
  if (stage == 3) {
    copy_size("prefetch_bucket_size", "parallel.prefetch_elements", 0.9 * width * width, 0);
    copy_size("param_persistence_threshold", "parallel.persistent_elements", 10 * width, 0);
    zero.copy_count("max_live_parameters", "parallel.live_elements", 0);
    zero.copy_count("max_reuse_distance", "parallel.reuse_elements", 0);
    zero.copy_count("zero_hpz_partition_size", "parallel.reshard_after_forward", 2);
    zero.copy_count("mics_shard_size", "parallel.shard_group");
    // Zero updates one tensor at a time, which needs next to no room.
    zero.copy_count("sub_group_size", "parallel.update_elements", 0);
    if (translation.get("parallel.update_elements") == 0) translation.set("parallel.update_elements", 1);
  }
  zero.leave_out(
      {"zero_quantized_weights", "zero_quantized_gradients", "zero_quantized_nontrainable_weights", "zenflow"});
  for (const char* key : {"contiguous_gradients", "reduce_scatter", "use_multi_rank_bucket_allreduce"}) {
    if (const std::optional<Value> value = zero.find(key); value && !zero.is_on(key))
      zero.leave_out(*value, "only true is modelled");
  }
  zero.note_the_rest();
  return needs_model;
}

void translate_precision(ForeignKeys& keys, Translation& translation) {
  int turned_off = 0;
  for (const auto& [key, format] : {std::pair{"fp16", "fp16"}, {"bfloat16", "bf16"}, {"bf16", "bf16"}}) {
    const std::optional<Value> enabled = keys.inside(key).find("enabled");
    if (enabled && enabled->boolean()) {
      if (!translation.get("training.precision").is_null() && translation.get("training.precision.compute") != format)
        enabled->fail("fp16 and bf16 cannot both be enabled");
      translation.set("training.precision.compute", format);
    }
    turned_off += enabled && !enabled->boolean() ? 1 : 0;
  }
  if (turned_off >= 2 && translation.get("training.precision").is_null())
    translation.set("training.precision.compute", "fp32");
  if (const std::optional<Value> type = keys.find("communication_data_type"))
    translation.set(
        "training.precision.reduce",
        number_formats.name(type->spelling() == "bfp16" ? NumberFormat::bf16 : type->choice(number_formats)));
  keys.inside("data_types").leave_out({"grad_accum_dtype"});
}

void translate_optimizer(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> type = keys.inside("optimizer").find("type");
  if (!type) return;
  for (const char* name : {"adamw", "adam", "lamb", "sgd"}) {
    if (same_name(type->spelling(), name)) return translation.set("training.optimizer", name);
  }
  keys.leave_out(*type, "is not modelled, and is taken as adamw");
}

}  // namespace

bool translate_deepspeed(const Value& config, std::optional<Count> hidden_size, Translation& translation) {
  ForeignKeys keys(config, translation);
  translation.set("parallel.framework", "deepspeed");
  const bool needs_model = translate_zero(keys.inside("zero_optimization", "stage3_"), hidden_size, translation);
  keys.copy_count("train_micro_batch_size_per_gpu", "training.micro_batch");
  keys.copy_count("gradient_accumulation_steps", "training.accumulation");
  keys.copy_count("train_batch_size", "training.global_batch");
  // The third follows from the other two and the GPUs, and would only hold the count of those fixed.
  if (!translation.get("training.micro_batch").is_null() && !translation.get("training.accumulation").is_null() &&
      !translation.get("training.global_batch").is_null()) {
    translation.scenario["training"].erase("accumulation");
    translation.implied_accumulation = keys.find("gradient_accumulation_steps");
  }
  if (const std::optional<Value> limit = keys.find("gradient_clipping"))
    translation.set("training.clip_gradients", limit->number(0, 1e30) > 0);
  translate_precision(keys, translation);
  translate_optimizer(keys, translation);
  keys.inside("tensor_parallel").copy_count("autotp_size", "parallel.tensor", 2);
  keys.inside("activation_checkpointing").leave_out({"partition_activations", "cpu_checkpointing"});
  keys.leave_out(
      {"pipeline", "sparse_attention", "sparse_gradients", "compression_training", "compile", "hybrid_engine", "moe"});
  keys.note_the_rest();
  return needs_model;
}

std::optional<Value> inherit_deepspeed_config(Section& scenario, const Software& /*software*/, const Model& model,
                                              std::vector<std::string>& not_modelled) {
  const std::optional<Value> reference = scenario.section("parallel").peek("deepspeed_config");
  if (!reference) return std::nullopt;
  const Value config = reference->is_object()
                           ? *reference
                           : reference->located([&] { return Value::from_file(reference->file_path()); });
  const auto* transformer = std::get_if<Transformer>(&model.architecture);
  Translation translation;
  translate_deepspeed(config, transformer != nullptr ? std::optional(transformer->hidden_size) : std::nullopt,
                      translation);
  if (translation.scenario["parallel"].size() == 2 && !translation.scenario.contains("training") &&
      !config.member("zero_optimization") && !translation.notes.empty())
    config.fail("has none of DeepSpeed's keys");
  std::ranges::move(translation.unmodelled, std::back_inserter(not_modelled));

  for (const char* part : {"parallel", "training"}) {
    const Section own = scenario.section(part);
    const Json stated = translation.scenario.value(part, Json::object());
    for (const auto& entry : stated.items()) {
      const std::optional<Value> value = own.peek(entry.key());
      if (value && !entry.value().is_object() && value->json() != entry.value())
        scenario.warn(value->message(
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

std::optional<std::string> accumulation_warning(const std::optional<Value>& implied, Count accumulation) {
  if (!implied || implied->count(1, Count{1} << 49) == accumulation) return std::nullopt;
  return implied->message(
      fmt::format("is for another count of GPUs; on these, train_batch_size takes {}", accumulation));
}

}  // namespace steptime
