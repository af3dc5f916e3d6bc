#include "sim/scenario/software.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "sim/catalogs.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::sim {
namespace {

struct Feature {
  /// The feature's name, as presets list it under `cannot`.
  std::string_view name;
  std::string_view key;
  std::string_view in_words;
  bool is_used;
};

std::vector<Feature> features_of(const Scenario& scenario) {
  const Parallelism& parallel = scenario.parallel;
  const Training& training = scenario.training;
  const models::Workload& workload = training.workload;
  const std::optional<models::Lora>& lora = workload.fine_tuning.lora;
  const bool has_pipeline = parallel.stages() > 1;
  return {
      {"fsdp1", "parallel.framework", "FSDP1", parallel.framework.name == "fsdp1"},
      {"ddp", "parallel.strategy", "DDP", parallel.framework.sharding == Sharding::none},
      {"zero1", "parallel.strategy", "ZeroRedundancyOptimizer", parallel.framework.sharding == Sharding::optimizer},
      {"replicas", "parallel.shard_group", "shard groups of fewer than all ranks",
       parallel.framework.sharding != Sharding::none &&
           parallel.shard_ranks() < parallel.mesh.size(models::data_parallel)},
      {"pipeline", "parallel.pipeline", "pipelines", has_pipeline},
      {"tied-pipeline", "parallel.pipeline", "pipelines for a model with tied embeddings",
       has_pipeline && scenario.model.transformer() != nullptr && scenario.model.transformer()->tied_embeddings},
      {"few-expert-ranks", "parallel.tensor", "tensor degree above the expert degree",
       scenario.model.experts() != nullptr &&
           parallel.mesh.size(models::Axis::expert) < parallel.mesh.size(models::Axis::tensor)},
      {"expert", "parallel.expert", "expert parallelism", parallel.mesh.separates_experts()},
      {"other-schedules", "parallel.schedule", "schedule but 1F1B",
       has_pipeline && parallel.pipeline.schedule.name != Pipeline().schedule.name},
      {"pipeline-sync", "parallel.gradient_sync", "pipelines that reduce before the last micro-batch",
       has_pipeline && parallel.options.gradient_sync != GradientSync::last},
      {"sharded-sync", "parallel.gradient_sync", "way to hold back only the replicas' all-reduce",
       parallel.options.gradient_sync == GradientSync::shard},
      {"kept-parameters", "parallel.reshard_after_backward", "way to keep parameters whole between micro-batches",
       !parallel.options.reshard_after_backward},
      {"sequence-parallel", "parallel.sequence_parallel", "sequence parallelism",
       workload.tensor_parallel.sequence_parallel},
      {"tensor-overlap", "parallel.tensor_overlap", "overlap of tensor parallelism", workload.tensor_parallel.overlap},
      {"optimizer-offload", "parallel.offload", "offload of the optimizer alone",
       parallel.options.offload == Offload::optimizer},
      {"parameter-offload", "parallel.offload", "offload of the parameters", parallel.options.offload == Offload::all},
      {"fp16", "training.precision", "fp16", workload.compute == NumberFormat::fp16},
      {"fp8", "training.precision", "fp8", workload.block_matmul_format == NumberFormat::fp8},
      {"block-scaling", "training.precision", "MXFP8 or NVFP4",
       is_scaled(workload.block_matmul_format) && workload.block_matmul_format != NumberFormat::fp8},
      {"reduce-format", "training.precision.reduce", "choice of the format to reduce in",
       training.reduce != (parallel.framework.casting == Casting::autocast ? training.master : workload.compute)},
      {"8-bit-optimizer", "training.optimizer", "8-bit optimizer", training.optimizer.name == "adamw-8bit"},
      {"per-op-recompute", "training.recompute", "recomputation by operator",
       training.recomputation.kind == Recompute::per_op},
      {"submodule-recompute", "training.recompute", "recomputation of Megatron's modules",
       training.recomputation.kind == Recompute::submodules},
      {"mixed-activation-offload", "training.offload_activations",
       "offload of activations in a pipeline or with recomputation",
       training.offloaded_layers > 0 && (has_pipeline || training.recomputation.kind != Recompute::none)},
      {"graphs-with-replay", "training.cuda_graphs",
       "CUDA graphs of layers with full recomputation or offload of activations",
       workload.cuda_graphs && (training.recomputation.kind == Recompute::full || training.offloaded_layers > 0)},
      {"flat-expert-overlap", "parallel.expert_overlap", "overlap of experts in a pipeline without virtual stages",
       parallel.expert_overlap && has_pipeline && parallel.pipeline.virtual_stages == 1},
      {"multi-token", "training.multi_token_layers", "multi-token prediction", workload.multi_token_layers > 0},
      {"partial-recompute", "training.recompute", "recomputation of only some layers",
       training.recomputation.fraction < 1},
      {"compiled", "training.kernels", "compiled kernels", workload.fusion == models::Fusion::compiled},
      {"chunked-loss", "training.loss", "chunked loss", workload.loss == models::Loss::chunked},
      {"sharded-quantized-dpo", "training.lora.base", "DPO on a quantized base under FSDP",
       lora && lora->base != models::BaseFormat::plain && parallel.has_units() &&
           workload.objective == models::Objective::dpo},
      {"masked-batches", "training.micro_batch",
       "masks between packed samples under FlashAttention-2 with a batch above 1",
       workload.is_packed && workload.masks_samples && workload.samples > 1 &&
           workload.attention == models::Attention::flash_2},
      {"pairs", "training.objective", "DPO or reward training",
       workload.objective != models::Objective::language_model},
      {"lora", "training.lora", "LoRA", lora.has_value()},
      {"quantized-base", "training.lora.base", "quantized base", lora && lora->base != models::BaseFormat::plain}};
}

}  // namespace

Software::Software(Section& scenario) {
  const Catalog catalog = software_catalog();
  const std::optional<Value> framework = scenario.section("parallel").peek("framework");
  const bool is_megatron = framework && same_name(framework->spelling(), "megatron");
  name_ = scenario.resolve("software", catalog.name_of(scenario.get("software", is_megatron ? "megatron" : "pytorch")))
              .text();
  presets_ = catalog.load_lineage(name_);
}

std::vector<std::string> Software::frameworks() const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : presets_.back().member("frameworks").value().members()) names.push_back(name);
  return names;
}

std::vector<Value> Software::entries(std::string_view key, std::string_view framework) const {
  std::vector<Value> found;
  for (const Value& preset : presets_) {
    const std::optional<Value> all = preset.member("frameworks");
    for (const std::optional<Value>& part : {all ? all->member(framework) : std::nullopt, std::optional(preset)}) {
      if (const std::optional<Value> entry = part ? part->member(key) : std::nullopt) found.push_back(*entry);
    }
  }
  return found;
}

std::vector<Refusal> find_refusals(const Scenario& scenario, const Value& framework_preset) {
  const Software& software = scenario.software;
  const std::string& framework = scenario.parallel.framework.name;
  std::vector<Refusal> refusals;
  if (std::ranges::count(software.frameworks(), framework) == 0)
    refusals.push_back({"parallel.framework", fmt::format("{} itself does not run on {}", software.name(), framework)});
  const std::vector<Feature> features = features_of(scenario);
  const auto add = [&](const std::string& program, const Value& lacking) {
    for (const Value& name : lacking.elements()) {
      const auto feature = std::ranges::find(features, name.text(), &Feature::name);
      ensure(feature != features.end(), "a preset's `cannot` names a feature");
      if (feature->is_used)
        refusals.push_back({std::string(feature->key), fmt::format("{} itself has no {}", program, feature->in_words)});
    }
  };
  for (const Value& lacking : software.entries("cannot", framework)) add(software.name(), lacking);
  if (const std::optional<Value> lacking = framework_preset.member("cannot")) add(framework, *lacking);
  return refusals;
}

}  // namespace steptime::sim
