// Source: torchtitan 0.4.0, config/configs.py and config/parallelism.py. A recipe sets these on its Trainer.Config.
#include <fmt/ranges.h>

#include "frameworks/writers.hpp"

namespace steptime::frameworks {
namespace {

void write_torchtitan_pipeline(SettingsSheet& sheet) {
  const sim::Pipeline& pipeline = sheet.parallel.pipeline;
  sheet.add("config.parallelism.pipeline_parallel_degree = {}", sheet.parallel.stages());
  if (const std::optional<std::string_view> name = torch_schedule(pipeline)) {
    sheet.add(R"(config.parallelism.pipeline_parallel_schedule = "{}")", *name);
    sheet.express({"parallel.schedule"});
  }
  sheet.add("config.parallelism.num_pp_microbatches = {}", sheet.training.accumulation);
  sheet.express({"parallel.pipeline"});
  if (!sheet.has_even_chunks())
    return sheet.left_out.push_back(fmt::format("layers in each chunk={}", fmt::join(pipeline.layers, ",")));
  sheet.add("config.parallelism.pipeline_parallel_layers_per_stage = {}", pipeline.layers.front());
  sheet.add("config.parallelism.pipeline_parallel_first_stage_less_layers = 0");
  sheet.add("config.parallelism.pipeline_parallel_last_stage_less_layers = 0");
  sheet.express({"parallel.virtual_stages", "parallel.stage_layers", "parallel.first_stage_layers",
                 "parallel.last_stage_layers"});
}

void write_torchtitan_layout(SettingsSheet& sheet) {
  const sim::Parallelism& parallel = sheet.parallel;
  const models::TensorParallel& tensor_parallel = sheet.workload.tensor_parallel;
  // torchtitan always shards over the context-parallel ranks too.
  if (parallel.shard_ranks() % sheet.parallel.mesh.size(models::Axis::context) == 0) {
    sheet.add("config.parallelism.data_parallel_shard_degree = {}",
              parallel.shard_ranks() / sheet.parallel.mesh.size(models::Axis::context));
    sheet.add("config.parallelism.data_parallel_replicate_degree = {}", sheet.replicas());
    sheet.express({"parallel.shard_group"});
  }
  if (sheet.parallel.mesh.size(models::Axis::tensor) > 1) {
    sheet.add("config.parallelism.tensor_parallel_degree = {}", sheet.parallel.mesh.size(models::Axis::tensor));
    sheet.add("config.parallelism.enable_sequence_parallel = {}", tensor_parallel.sequence_parallel ? "True" : "False");
  }
  if (sheet.parallel.mesh.size(models::Axis::context) > 1)
    sheet.add("config.parallelism.context_parallel_degree = {}", sheet.parallel.mesh.size(models::Axis::context));
  sheet.express({"parallel.tensor", "parallel.sequence_parallel", "parallel.context"});
  if (const int degree = parallel.mesh.size(models::Axis::expert); degree > 1)
    sheet.add("config.parallelism.expert_parallel_degree = {}", degree);
  sheet.express({"parallel.expert"});
  if (sheet.parallel.stages() > 1) write_torchtitan_pipeline(sheet);

  sheet.add(R"(config.parallelism.fsdp_reshard_after_forward = "{}")", parallel.reshard_ranks() ? "always" : "never");
  if (parallel.reshard_ranks().value_or(parallel.shard_ranks()) == parallel.shard_ranks())
    sheet.express({"parallel.reshard_after_forward"});
  if (sheet.parallel.stages() == 1 && parallel.options.gradient_sync == sim::GradientSync::last &&
      !parallel.options.reshard_after_backward) {
    sheet.add("config.parallelism.fsdp_defer_gradient_reduction = True");
    sheet.express({"parallel.gradient_sync", "parallel.reshard_after_backward"});
  }
  if (parallel.options.offload == sim::Offload::all) {
    sheet.add("config.training.enable_cpu_offload = True");
    sheet.express({"parallel.offload"});
  }
}

}  // namespace

void write_torchtitan(SettingsSheet& sheet) {
  const sim::Training& training = sheet.training;
  const models::Workload& workload = sheet.workload;
  write_torchtitan_layout(sheet);
  sheet.add("config.training.max_context_length = {}", workload.sequence_length);
  sheet.add("config.training.num_tokens_per_microbatch_per_dp_rank = {}",
            checked_product(workload.samples, workload.sequence_length));
  sheet.add("config.training.num_tokens_per_train_step = {}",
            checked_product(sheet.scenario.global_batch(), workload.sequence_length));
  for (const auto& [option, key, format] :
       {std::tuple{"dtype", "training.precision.master", training.master},
        {"mixed_precision_param", "training.precision.compute", workload.block_matmul_format},
        {"mixed_precision_reduce", "training.precision.reduce", training.reduce}}) {
    if (format != NumberFormat::bf16 && format != NumberFormat::fp32) continue;
    sheet.add(R"(config.training.{} = "{}")", option, torch_dtype(format));
    sheet.express({key});
  }
  if (const sim::Recomputation& recomputation = training.recomputation;
      recomputation.kind == sim::Recompute::none ||
      (recomputation.kind == sim::Recompute::full && recomputation.fraction == 1)) {
    sheet.add("config.activation_remat = {}",
              recomputation.kind == sim::Recompute::none ? "None" : "FullActivationRematConfig()");
    sheet.express({"training.recompute"});
  }
  if (workload.loss == models::Loss::chunked) sheet.add("# Keep the recipe's loss, which is a ChunkedLossWrapper.");
}

}  // namespace steptime::frameworks
