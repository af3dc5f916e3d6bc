#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "models/vision_tower.hpp"
#include "sim/catalogs.hpp"
#include "sim/scenario/readers.hpp"

namespace steptime::sim {
namespace {

bool every_gpu_has(NumberFormat format, const topologies::Cluster& cluster) {
  return std::ranges::all_of(cluster.gpu_kinds,
                             [&](const topologies::Gpu& gpu) { return gpu.peak(format) > FlopRate(); });
}

NumberFormat read_format(const Value& value, const topologies::Cluster& cluster) {
  const NumberFormat format = value.choice(number_formats);
  for (const topologies::Gpu& gpu : cluster.gpu_kinds) {
    if (gpu.peak(format) == FlopRate()) {
      value.fail(fmt::format(R"({} has no {} arithmetic; use "{}")", gpu.name, number_formats.name(format),
                             gpu.bf16 > FlopRate() ? "bf16" : "fp16"));
    }
  }
  return format;
}

/// Returns the framework's default under `preset_key`, which is no key of a scenario. Returns `otherwise` if the
/// presets have none, or if `applies` is false.
std::string preset_word(const Section& section, std::string_view preset_key, bool applies, std::string_view otherwise) {
  const std::optional<Value> word = applies ? section.peek(preset_key) : std::nullopt;
  return word ? word->text() : std::string(otherwise);
}

void read_precision(Section& owner, const topologies::Cluster& cluster, const Parallelism& parallel,
                    Training& training) {
  const PrecisionKeys& keys = training_keys().precision;
  Section section = owner.section(keys);
  models::Workload& workload = training.workload;
  const bool has_bf16 = every_gpu_has(NumberFormat::bf16, cluster);
  workload.block_matmul_format = read_format(section.get(keys.compute, has_bf16 ? "bf16" : "fp16"), cluster);
  workload.compute =
      is_scaled(workload.block_matmul_format) ? NumberFormat::bf16 : stored_as(workload.block_matmul_format);
  const bool trains_bf16 = workload.compute == NumberFormat::bf16 && !owner.peek("lora");
  training.master = section.read(keys.master, preset_word(owner, "trains_bf16_in", trains_bf16, "fp32"));
  workload.weights = parallel.framework.casting == Casting::autocast ? training.master : workload.compute;
  training.reduce =
      section.read(keys.reduce, preset_word(owner, "reduces_bf16_in", workload.weights == NumberFormat::bf16,
                                            number_formats.name(workload.weights)));
}

Optimizer read_optimizer(Section& owner, const Parallelism& parallel) {
  const OptimizerKeys& keys = training_keys().optimizer;
  Section section = owner.section(keys);
  Value preset = section.get(keys.preset, "adamw");
  const bool is_replaced = parallel.options.offload != Offload::none && preset_flag(owner, "offloads_to_own_adam") &&
                           same_name(preset.spelling(), "adamw-8bit");
  if (is_replaced) {
    section.warn(preset.warning("is replaced under offload by DeepSpeed's CPU Adam, whose moments are in fp32"));
    preset = section.resolve(keys.preset, "adamw");
  }
  Optimizer optimizer{section.inherit_preset(optimizer_catalog(), preset)};
  section.record_only_overrides();
  optimizer.states = section.read(keys.states);
  optimizer.state_size = section.read_optional(keys.state_size);
  if (const auto size = section.read_optional(keys.embedding_state_size); size && !is_replaced) {
    optimizer.embedding_state_size = size;
  } else if (optimizer.name == "adamw-8bit" && preset_flag(owner, "widens_embedding_moments")) {
    optimizer.embedding_state_size = size_of(NumberFormat::fp32);
  }
  optimizer.passes = section.read(keys.passes);
  optimizer.temporaries = section.read(keys.temporaries, Count{0});
  optimizer.tensor_temporaries = section.read_optional(keys.tensor_temporaries).value_or(0);
  optimizer.newton_schulz_steps = section.read_optional(keys.newton_schulz_steps).value_or(0);
  return optimizer;
}

Count implied_micro_batch(const Section& section, const models::Model& model, int data_ranks) {
  const TrainingKeys& keys = training_keys();
  const std::optional<Value> global = section.peek(keys.global_batch);
  const std::optional<Value> accumulation = section.peek(keys.accumulation);
  if (!global || !accumulation) return model.captured() != nullptr ? model.captured()->first_workload().samples : 1;
  return std::max<Count>(1, keys.global_batch.parse(*global) / data_ranks / keys.accumulation.parse(*accumulation));
}

void read_fine_tuning(Section& section, const models::Model& model, const Parallelism& parallel,
                      models::Workload& workload) {
  workload.fine_tuning = read_trainable_weights(section, model);
  std::optional<models::Lora>& lora = workload.fine_tuning.lora;
  if (workload.fine_tuning.freezes_any() && parallel.mesh.size(models::Axis::tensor) > 1)
    section.fail("LoRA and frozen weights are not modelled under tensor parallelism");
  if (!lora) return;
  if (lora->upcast) {
    workload.weights = NumberFormat::fp32;
    lora->casts_inputs = workload.autocast();
    return;
  }
  // The base is loaded in the compute format, so only the adapters are left to cast.
  lora->casts_inputs = workload.autocast();
  workload.weights = workload.compute;
}

Count read_accumulation(Section& section, Count samples_at_once) {
  const TrainingKeys& keys = training_keys();
  const std::optional<Value> global = section.find(keys.global_batch);
  if (!global) return section.read(keys.accumulation);
  const Count samples = global->count(1, checked_product(samples_at_once, max_micro_batches));
  if (samples % samples_at_once != 0) {
    const Count above = round_up(samples, samples_at_once);
    global->fail(fmt::format(
        "{} does not divide by data-parallel ranks x micro_batch, which is {}; the nearest that {} {}", samples,
        samples_at_once, above > samples_at_once ? fmt::format("do are {} and", above - samples_at_once) : "does is",
        above));
  }
  const Count accumulation = samples / samples_at_once;
  if (const auto stated = section.find(keys.accumulation); stated && keys.accumulation.parse(*stated) != accumulation) {
    stated->fail(fmt::format("a global_batch of {} needs {}; give only one of the two", samples, accumulation));
  }
  return accumulation;
}

Recomputation read_recomputation(const Value& value) {
  if (value.is_number()) return {Recompute::full, value.number(0, 1)};
  if (value.json().is_array()) {
    Recomputation recomputation;
    for (const Value& name : value.elements()) recomputation.submodules.push_back(name.choice(models::submodules));
    if (!recomputation.submodules.empty()) recomputation.kind = Recompute::submodules;
    return recomputation;
  }
  if (!value.is_text())
    value.fail_expecting(R"("none", "attention", "per-op", "full", a fraction of the layers or a list of modules)");
  if (const Names modules = models::submodules.names(); std::ranges::count(modules, value.text()) > 0)
    value.fail(fmt::format(R"(a module goes in a list, as in ["{}"])", value.text()));
  return {value.choice(recomputes)};
}

models::Attention read_attention(Section& section, const topologies::Cluster& cluster,
                                 const models::Workload& workload) {
  const TrainingKeys& keys = training_keys();
  const bool has_flash_3 =
      std::ranges::all_of(cluster.gpu_kinds, [](const topologies::Gpu& gpu) { return gpu.kernels.flash_3 > 0; });
  const bool is_16_bit = workload.compute != NumberFormat::fp32;
  Value value = section.get(keys.attention);
  const Names choices = keys.attention.rule().names();
  if (value.located([&] { return index_of_name("attention", value.spelling(), choices); }) == 0)
    value = section.resolve(
        "attention", has_flash_3 && is_16_bit ? preset_word(section, "fast_attention", true, "cudnn") : "flash-2");
  const models::Attention attention = value.choice(models::attentions);
  if (attention == models::Attention::flash_3 && !has_flash_3)
    value.fail(R"(flash-3 needs Hopper GPUs or newer; use "flash-2")");
  if ((attention == models::Attention::flash_3 || attention == models::Attention::cudnn) && !is_16_bit)
    value.fail(fmt::format(R"({} has no fp32; use "flash")", models::attentions.name(attention)));
  return attention;
}

void read_sequence(Section& section, const models::Transformer& model, const Parallelism& parallel,
                   models::Workload& workload) {
  const TrainingKeys& keys = training_keys();
  const Value length = section.require(keys.sequence_length, "4096");
  workload.sequence_length = keys.sequence_length.parse(length);
  if (model.has("position_embedding") && workload.sequence_length > model.positions) {
    section.warn(length.warning(fmt::format("the model has embeddings for only {} positions", model.positions)));
  }
  const Count parts =
      Count{parallel.mesh.size(models::Axis::context)} * workload.tensor_parallel.sequence_shards(parallel.mesh);
  if (workload.sequence_length % parts != 0) {
    length.fail(
        fmt::format("{} does not divide among the {} ranks that share a sequence; the nearest above that does is {}",
                    workload.sequence_length, parts, round_up(workload.sequence_length, parts)));
  }
}

void read_images(Section& section, const models::VisionTower& tower, models::Workload& workload) {
  const TrainingKeys& keys = training_keys();
  workload.images_per_sample = section.read_optional(keys.images_per_sample).value_or(0);
  if (workload.images_per_sample == 0) {
    section.warn_of_idle(keys.image_size, "without images_per_sample");
    return;
  }
  const Value side =
      tower.image_size ? section.get(keys.image_size, *tower.image_size) : section.require(keys.image_size, "896");
  workload.image_size = side.integer(tower.patch_size * tower.merge_size, 100'000);
  if (workload.image_size != tower.image_size.value_or(workload.image_size))
    side.fail(fmt::format("this model resizes every image to {} pixels", *tower.image_size));
  const Count tokens = checked_product(workload.images_per_sample, tower.tokens_of_image(workload.image_size));
  if (tokens > workload.typical_length()) {
    section.require(tokens > workload.sequence_length ? keys.sequence_length : keys.mean_sequence_length)
        .fail(fmt::format("includes the images' tokens, and so must be at least {}", tokens));
  }
}

void warn_of_absent_submodules(Section& section, const models::Transformer& model, const Recomputation& recomputation) {
  using enum models::Submodule;
  for (const models::Submodule each : recomputation.submodules) {
    const bool is_absent = ((each == moe || each == moe_act) && model.experts() == nullptr) ||
                           (each == mlp && model.find<models::DenseMlp>() == nullptr) ||
                           (each == mla_up_proj && model.find<models::LatentAttention>() == nullptr);
    if (!is_absent) continue;
    section.warn(section.require(training_keys().recompute)
                     .warning(fmt::format("{} has no effect, since the model has no such module",
                                          models::submodules.name(each))));
  }
}

/// Axolotl casts the embeddings up to fp32, and back down only for a FlashAttention library or a loss that needs 16
/// bits.
void read_embedding_format(Section& section, const Parallelism& parallel, models::Workload& workload) {
  const TrainingKeys& keys = training_keys();
  if (parallel.framework.casting != Casting::autocast || workload.weights == NumberFormat::fp32 ||
      workload.fine_tuning.lora) {
    section.take(keys.fp32_embeddings);
    return;
  }
  const bool has_flash_library =
      section.stated(keys.attention) && section.peek(keys.attention).value().spelling().starts_with("flash-");
  const bool is_usual =
      preset_flag(section, "widens_embeddings") && !has_flash_library && workload.loss != models::Loss::chunked;
  if (is_usual || section.peek(keys.fp32_embeddings))
    workload.fp32_embeddings = section.read(keys.fp32_embeddings, is_usual);
}

/// PyTorch's flag matters only if autocast leaves some matmuls in fp32, and GPUs without TF32 ignore it.
void read_uncast_format(Section& section, const models::Model& model, const topologies::Cluster& cluster,
                        models::Workload& workload) {
  const TrainingKeys& keys = training_keys();
  if (!every_gpu_has(NumberFormat::tf32, cluster) || !model.widens_matmuls(workload)) {
    if (const std::optional<Value> idle = section.take(keys.allow_tf32)) keys.allow_tf32.parse(*idle);
  } else if (section.read(keys.allow_tf32, preset_flag(section, "allows_tf32"))) {
    workload.uncast_matmul_format = NumberFormat::tf32;
  }
}

void read_memory_keys(Section& section, const models::Model& model, const Parallelism& parallel, Training& training) {
  const TrainingKeys& keys = training_keys();
  models::Workload& workload = training.workload;
  training.allocator = section.read(keys.allocator, "default");
  if (model.has_stated_times()) return;
  training.keeps_stage_tensors = parallel.stages() > 1 && preset_flag(section, "keeps_stage_tensors");
  if (parallel.stages() == 1) {
    training.keeps_outputs = section.read(keys.keeps_outputs);
  } else {
    section.warn_of_idle(keys.keeps_outputs, "in a pipeline");
  }
  if (model.transformer() != nullptr)
    workload.fills_cache = section.read(keys.use_cache) && training.recomputation.kind != Recompute::full;
  if (workload.transformer_engine && is_scaled(workload.block_matmul_format)) {
    training.gathers_scaled_weights =
        section.read(keys.fp8_param_gather, parallel.framework.sharding != Sharding::none);
  } else {
    section.warn_of_idle(keys.fp8_param_gather, "without Transformer Engine's 8 or 4 bits");
  }
  training.recomputation.retains_inputs = parallel.framework.name == "fsdp1" && workload.fine_tuning.lora &&
                                          workload.fine_tuning.lora->wrapped_apart &&
                                          workload.fine_tuning.lora->checkpoints_around_units;
}

void read_transformer_keys(Section& section, const models::Transformer& model, const topologies::Cluster& cluster,
                           const Parallelism& parallel, Training& training) {
  const TrainingKeys& keys = training_keys();
  models::Workload& workload = training.workload;
  if (model.reads_images()) {
    workload.image_size = section.get(keys.image_size, model.image_size).integer(model.patch_size, 100'000);
    workload.sequence_length = model.tokens_of_image(workload.image_size);
    training.counts_tokens = false;
  } else {
    read_sequence(section, model, parallel, workload);
    read_samples_keys(section, parallel, training);
  }
  if (model.tower) read_images(section, *model.tower, workload);
  if (model.tower && workload.fine_tuning.freezes_any() &&
      models::build_graph(model, workload, {}).trainable_parameters() == 0)
    section.fail("only the vision tower would train, and no image reaches it; give images_per_sample");
  warn_of_absent_submodules(section, model, training.recomputation);
  if (model.head.vocabulary && model.attention().causal &&
      (model.multi_token_layers > 0 || section.stated(keys.multi_token_layers))) {
    workload.multi_token_layers = section.read(
        keys.multi_token_layers, preset_flag(section, "trains_multi_token_layers") ? model.multi_token_layers : 0);
  }
  if (workload.multi_token_layers > 0 && (model.embedding_size || workload.fine_tuning.freezes_any()))
    section.fail("multi_token_layers are not modelled with frozen weights, or with an embedding of another width");
  workload.attention = read_attention(section, cluster, workload);
  if (workload.attention == models::Attention::eager && parallel.mesh.size(models::Axis::context) > 1)
    section.require(keys.attention).fail(R"(context parallelism needs "flash")");
  if (training.recomputation.kind == Recompute::attention && workload.attention != models::Attention::eager) {
    section.warn(
        section.require(keys.recompute).warning("has no effect: flash attention keeps no scores to recompute"));
  }
}

}  // namespace

Training read_training(Section& scenario, const Software& software, const models::Model& model,
                       const topologies::Cluster& cluster, const ParallelReading& parallelism) {
  const TrainingKeys& keys = training_keys();
  Section section = scenario.section(keys);
  for (const Value& defaults : software.entries("training", parallelism.parallel.framework.name))
    section.inherit(defaults);
  section.inherit(parallelism.framework_preset.member("training").value());

  Training training;
  models::Workload& workload = training.workload;
  workload.tensor_parallel = parallelism.tensor_parallel;
  workload.samples = section.read(
      keys.micro_batch, implied_micro_batch(section, model, parallelism.parallel.mesh.size(models::Axis::data)));
  training.accumulation =
      read_accumulation(section, workload.samples * parallelism.parallel.mesh.size(models::Axis::data));
  read_precision(section, cluster, parallelism.parallel, training);
  read_fine_tuning(section, model, parallelism.parallel, workload);
  workload.context_exchange = parallelism.context_exchange;
  workload.experts = parallelism.experts;
  read_expert_work(section, model, parallelism.parallel, workload);
  training.optimizer = read_optimizer(section, parallelism.parallel);
  training.recomputation = read_recomputation(section.get(keys.recompute));
  training.recomputation.replays_whole_layers = preset_flag(section, "replays_whole_layers");
  training.offloaded_layers = section.read(keys.offload_activations);
  if (training.offloaded_layers > 0 && training.recomputation.kind != Recompute::none &&
      training.recomputation.kind != Recompute::full)
    section.require(keys.offload_activations)
        .fail(R"(is modelled only with a recompute of "none" or "full", or of a fraction of the layers)");
  // A preset's clipping is part of the update, so an optimizer that makes no update does not clip by default.
  if (!training.optimizer.updates() && !section.stated(keys.clip_gradients)) {
    section.resolve(keys.clip_gradients, false);
  } else {
    training.clip_gradients = section.read(keys.clip_gradients, false);
  }

  if (!model.has_stated_times()) workload.cuda_graphs = section.read(keys.cuda_graphs);
  if (!model.has_stated_times() && model.captured() == nullptr) {
    const std::optional<models::Lora>& lora = workload.fine_tuning.lora;
    const bool has_lora_kernels = lora && lora->base != models::BaseFormat::int8;
    workload.fusion = section.read(keys.kernels, preset_word(section, "lora_kernels", has_lora_kernels, "unfused"));
    workload.transformer_engine =
        workload.fusion == models::Fusion::fused && preset_flag(section, "has_transformer_engine");
    if (workload.transformer_engine && parallelism.parallel.framework.staging == Staging::in_place)
      workload.fused_accumulation = training.reduce;
    workload.loss = section.read(keys.loss, workload.fusion == models::Fusion::compiled ? "compiled" : "unfused");
  }
  read_memory_keys(section, model, parallelism.parallel, training);
  if (const auto* transformer = model.transformer()) {
    read_embedding_format(section, parallelism.parallel, workload);
    read_transformer_keys(section, *transformer, cluster, parallelism.parallel, training);
  } else if (const auto* captured = model.captured()) {
    read_captured_keys(section, *captured, training);
    if (captured->has_fused_attention()) workload.attention = read_attention(section, cluster, workload);
  } else if (const auto* resnet = std::get_if<models::ResNet>(&model.architecture)) {
    workload.image_size = section.read(keys.image_size, resnet->image_size);
    training.counts_tokens = false;
  } else {
    const std::optional<Value> length = section.find(keys.sequence_length);
    if (length) workload.sequence_length = keys.sequence_length.parse(*length);
    training.counts_tokens = length.has_value();
  }
  read_uncast_format(section, model, cluster, workload);
  section.warn_of_unread("on this model");
  return training;
}

}  // namespace steptime::sim
