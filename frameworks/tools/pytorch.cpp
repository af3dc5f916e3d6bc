// The calls that a custom training loop makes. Source: PyTorch 2.13, torch/nn/parallel and torch/distributed.
#include <fmt/ranges.h>

#include "frameworks/writers.hpp"

namespace steptime::frameworks {
namespace {

struct LoopSheet : SettingsSheet {
  template <class... Values>
  void add(fmt::format_string<Values...> line, Values&&... values) {
    calls.lines.push_back(fmt::format(line, std::forward<Values>(values)...));
  }
  void express(const Names& paths) { calls.expressed.insert(paths.begin(), paths.end()); }

  LoopCalls calls;
};

void write_model_parallel_calls(LoopSheet& sheet) {
  const models::TensorParallel& tensor_parallel = sheet.workload.tensor_parallel;
  const sim::Pipeline& pipeline = sheet.parallel.pipeline;
  if (sheet.parallel.mesh.size(models::Axis::tensor) > 1)
    sheet.add("# parallelize_module over {} ranks, {} SequenceParallel", sheet.parallel.mesh.size(models::Axis::tensor),
              tensor_parallel.sequence_parallel ? "with" : "without");
  if (sheet.parallel.mesh.size(models::Axis::context) > 1)
    sheet.add("# context_parallel over {} ranks", sheet.parallel.mesh.size(models::Axis::context));
  if (sheet.parallel.stages() > 1) {
    sheet.add("# A pipeline over {} ranks, whose chunks have these layers: {}", sheet.parallel.stages(),
              fmt::join(pipeline.layers, ", "));
    if (const std::optional<std::string_view> name = torch_schedule(pipeline)) {
      sheet.add("schedule = Schedule{}({}, n_microbatches={}, loss_fn=loss_fn)", *name,
                *name == "1F1B" || *name == "GPipe" ? "stage" : "stages", sheet.training.accumulation);
      sheet.express({"parallel.schedule"});
    }
  }
  sheet.express({"parallel.tensor", "parallel.sequence_parallel", "parallel.context", "parallel.pipeline",
                 "parallel.virtual_stages", "parallel.stage_layers", "parallel.first_stage_layers",
                 "parallel.last_stage_layers"});
}

/// A pipeline needs no no_sync(), since its schedule defers the gradient reduction by itself.
void write_no_sync(LoopSheet& sheet) {
  const sim::Parallelism& parallel = sheet.parallel;
  if (sheet.parallel.stages() > 1 || parallel.options.gradient_sync != sim::GradientSync::last) return;
  if (sheet.training.accumulation > 1)
    sheet.add("# Run both passes of all but the last micro-batch under model.no_sync().");
  sheet.express({"parallel.gradient_sync"});
}

void write_ddp_calls(LoopSheet& sheet) {
  sheet.add("model = DistributedDataParallel(model{})",
            sheet.parallel.framework.staging == sim::Staging::in_place ? ", gradient_as_bucket_view=True" : "");
  sheet.express({"parallel.gradient_as_bucket_view"});
  if (sheet.workload.compute != NumberFormat::fp32)
    sheet.add(R"(# Run forward under torch.autocast("cuda", torch.{}).)", torch_dtype(sheet.workload.compute));
  write_no_sync(sheet);
}

void write_fsdp1_calls(LoopSheet& sheet) {
  const sim::Parallelism& parallel = sheet.parallel;
  const bool is_hybrid = sheet.replicas() > 1;
  sheet.add("model = FullyShardedDataParallel(");
  sheet.add("    model, auto_wrap_policy=ModuleWrapPolicy({{DecoderLayer}}), use_orig_params=True,");
  sheet.add("    sharding_strategy=ShardingStrategy.{},", parallel.reshard_ranks()
                                                              ? (is_hybrid ? "HYBRID_SHARD" : "FULL_SHARD")
                                                              : (is_hybrid ? "_HYBRID_SHARD_ZERO2" : "SHARD_GRAD_OP"));
  if (is_hybrid)
    sheet.add(R"(    device_mesh=init_device_mesh("cuda", ({}, {})),)", sheet.replicas(), parallel.shard_ranks());
  if (parallel.options.offload == sim::Offload::all) sheet.add("    cpu_offload=CPUOffload(offload_params=True),");
  sheet.add("    mixed_precision=MixedPrecision(torch.{}, torch.{}))", torch_dtype(sheet.workload.compute),
            torch_dtype(sheet.training.reduce));
  if (parallel.reshard_ranks().value_or(parallel.shard_ranks()) == parallel.shard_ranks())
    sheet.express({"parallel.reshard_after_forward"});
  write_no_sync(sheet);
}

void write_fsdp2_calls(LoopSheet& sheet) {
  const sim::Parallelism& parallel = sheet.parallel;
  sheet.add("# The mesh has {} of {} each.", counted(sheet.replicas(), "replica"),
            counted(parallel.shard_ranks(), "shard"));
  sheet.add("options = dict(mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.{}, torch.{}){})",
            torch_dtype(sheet.workload.compute), torch_dtype(sheet.training.reduce),
            parallel.options.offload == sim::Offload::all ? ", offload_policy=CPUOffloadPolicy()" : "");
  sheet.add("for layer in layers: fully_shard(layer, reshard_after_forward={}, **options)",
            !parallel.reshard_ranks()                            ? "False"
            : parallel.reshard_ranks() == parallel.shard_ranks() ? "True"
                                                                 : std::to_string(*parallel.reshard_ranks()));
  sheet.add("fully_shard(model, **options)");
  sheet.express({"parallel.reshard_after_forward"});
  if (sheet.parallel.stages() > 1) return;
  if (sheet.training.accumulation > 1) {
    if (parallel.options.gradient_sync == sim::GradientSync::shard && sheet.replicas() > 1)
      sheet.add("model.set_requires_all_reduce(is_last_micro_batch)");
    if (parallel.options.gradient_sync == sim::GradientSync::last)
      sheet.add("model.set_requires_gradient_sync(is_last_micro_batch)");
    if (!parallel.options.reshard_after_backward) sheet.add("model.set_reshard_after_backward(is_last_micro_batch)");
  }
  sheet.express({"parallel.gradient_sync", "parallel.reshard_after_backward"});
}

void write_optimizer_call(LoopSheet& sheet) {
  const std::string& name = sheet.training.optimizer.name;
  const std::string_view fused = name == "adamw" ? ", fused=True" : "";
  if (sheet.parallel.framework.sharding == sim::Sharding::optimizer) {
    sheet.add("optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW{})", fused);
  } else {
    sheet.add("optimizer = torch.optim.AdamW(model.parameters(){})", fused);
  }
  if (name == "adamw") sheet.express({"training.optimizer"});
  if (sheet.training.clip_gradients) sheet.add("# Clip the gradients' norm before each update.");
  sheet.express({"training.clip_gradients"});
}

}  // namespace

LoopCalls write_pytorch(const SettingsSheet& job) {
  LoopSheet sheet{job};
  sheet.express({"parallel.framework", "parallel.strategy", "training.micro_batch", "training.accumulation",
                 "training.sequence_length"});
  const sim::Training& training = sheet.training;
  const models::Workload& workload = sheet.workload;
  sheet.add("# Per step, each data-parallel rank takes {} micro-batches of {}.", training.accumulation,
            counted(workload.samples, "sample"));
  if (workload.block_matmul_format == NumberFormat::tf32 || workload.uncast_matmul_format == NumberFormat::tf32)
    sheet.add(R"(torch.set_float32_matmul_precision("high"))");
  sheet.express({"training.allow_tf32"});
  if (!is_scaled(workload.block_matmul_format)) sheet.express({"training.precision.compute"});
  if (!workload.fine_tuning.lora) {
    sheet.add("model.to(torch.{})", torch_dtype(training.master));
    sheet.express({"training.precision.master"});
  }
  write_model_parallel_calls(sheet);
  if (training.recomputation.kind == sim::Recompute::full) {
    sheet.add("# Wrap {} in checkpoint_wrapper.", counted(sheet.recomputed_layers(), "layer"));
    sheet.express({"training.recompute"});
  }
  if (workload.fusion == models::Fusion::compiled) {
    sheet.add("for layer in layers: layer.compile()");
    sheet.express({"training.kernels"});
  }
  if (sheet.parallel.framework.sharding != sim::Sharding::parameters) {
    write_ddp_calls(sheet);
  } else {
    const auto write_calls = sheet.parallel.framework.name == "fsdp1" ? write_fsdp1_calls : write_fsdp2_calls;
    write_calls(sheet);
    sheet.express({"parallel.shard_group", "training.precision.reduce"});
    if (sheet.parallel.options.offload == sim::Offload::all) sheet.express({"parallel.offload"});
  }
  write_optimizer_call(sheet);
  return std::move(sheet.calls);
}

}  // namespace steptime::frameworks
