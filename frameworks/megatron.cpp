// Source: Megatron-Core 0.21.0, training/arguments.py.
#include <fmt/ranges.h>

#include "frameworks/writers.hpp"

namespace steptime::frameworks {
namespace {

void write_megatron_layout(SettingsSheet& sheet) {
  const models::TensorParallel& tensor_parallel = sheet.workload.tensor_parallel;
  const sim::Pipeline& pipeline = sheet.parallel.pipeline;
  if (sheet.parallel.mesh.size(models::Axis::tensor) * sheet.parallel.mesh.size(models::Axis::context) > 1 &&
      sheet.scenario.platform.cluster.gpu().generation != "blackwell")
    sheet.add("# In the environment: CUDA_DEVICE_MAX_CONNECTIONS=1");
  sheet.add("--tensor-model-parallel-size {} --pipeline-model-parallel-size {}",
            sheet.parallel.mesh.size(models::Axis::tensor), sheet.parallel.stages());
  if (!sheet.has_even_chunks()) {
    std::vector<std::string> chunks;
    chunks.reserve(pipeline.layers.size());
    for (const int layers : pipeline.layers) chunks.push_back(layers > 0 ? fmt::format("t*{}", layers) : "");
    sheet.add(R"(--pipeline-model-parallel-layout "E{}L")", fmt::join(chunks, "|"));
  } else if (pipeline.virtual_stages > 1) {
    sheet.add("--num-virtual-stages-per-pipeline-rank {}", pipeline.virtual_stages);
  }
  if (sheet.parallel.mesh.size(models::Axis::context) > 1)
    sheet.add("--context-parallel-size {}", sheet.parallel.mesh.size(models::Axis::context));
  if (sheet.workload.context_exchange == models::ContextExchange::all_to_all) sheet.add("--cp-comm-type a2a");
  sheet.express({"parallel.context_exchange"});
  if (tensor_parallel.sequence_parallel) sheet.add("--sequence-parallel");
  if (tensor_parallel.overlap) sheet.add("--tp-comm-overlap");
  sheet.express({"parallel.tensor", "parallel.pipeline", "parallel.virtual_stages", "parallel.stage_layers",
                 "parallel.first_stage_layers", "parallel.last_stage_layers", "parallel.context",
                 "parallel.sequence_parallel", "parallel.tensor_overlap"});
}

void write_megatron_experts(SettingsSheet& sheet) {
  if (sheet.scenario.model.experts() == nullptr) return;
  const models::ExpertWork& work = sheet.workload.experts;
  sheet.add("--expert-model-parallel-size {} --expert-tensor-parallel-size {}",
            sheet.parallel.mesh.size(models::Axis::expert), sheet.parallel.mesh.size(models::Axis::expert_tensor));
  if (work.forwards()) {
    sheet.add("--moe-token-dispatcher-type flex --moe-flex-dispatcher-backend {}",
              models::dispatches.name(work.dispatch));
  } else {
    sheet.add("--moe-token-dispatcher-type {}",
              work.dispatch == models::Dispatch::all_to_all ? "alltoall" : "allgather");
  }
  if (!work.is_sequential) sheet.add("--moe-grouped-gemm");
  if (work.capacity_factor)
    sheet.add("--moe-expert-capacity-factor {} --moe-pad-expert-input-to-capacity", *work.capacity_factor);
  if (sheet.parallel.expert_overlap) sheet.add("--overlap-moe-expert-parallel-comm");
  sheet.express({"parallel.expert", "parallel.expert_tensor", "parallel.expert_dispatch", "parallel.expert_overlap",
                 "training.experts", "training.capacity_factor"});
}

void write_megatron_update(SettingsSheet& sheet) {
  const sim::Parallelism& parallel = sheet.parallel;
  if (parallel.framework.sharding == sim::Sharding::optimizer) {
    sheet.add("--use-distributed-optimizer");
    if (sheet.replicas() > 1) sheet.add("--num-distributed-optimizer-instances {}", sheet.replicas());
    if (parallel.options.offload == sim::Offload::optimizer)
      sheet.add("--optimizer-cpu-offload --use-precision-aware-optimizer");
    sheet.express({"parallel.shard_group", "parallel.offload"});
  }
  if (parallel.framework.sharding == sim::Sharding::parameters)
    sheet.add("--use-megatron-fsdp --data-parallel-sharding-strategy optim_grads_params --ckpt-format fsdp_dtensor");
  if (parallel.options.overlap) sheet.add("--overlap-grad-reduce");
  if (parallel.options.overlap_gather) sheet.add("--overlap-param-gather");
  if (!sheet.training.clip_gradients) sheet.add("--clip-grad 0");
  sheet.express({"parallel.overlap", "parallel.overlap_gather", "training.clip_gradients"});
}

void write_megatron_numbers(SettingsSheet& sheet) {
  const models::Workload& workload = sheet.workload;
  const NumberFormat reduce = sheet.training.reduce;
  if (workload.compute != NumberFormat::fp32) sheet.add("--{}", number_formats.name(workload.compute));
  if (workload.block_matmul_format == NumberFormat::fp8) sheet.add("--fp8-format hybrid");
  if (workload.block_matmul_format == NumberFormat::mxfp8) sheet.add("--fp8-format e4m3 --fp8-recipe mxfp8");
  if (workload.block_matmul_format == NumberFormat::nvfp4) sheet.add("--fp4-format e2m1 --fp4-recipe nvfp4");
  if (sheet.training.gathers_scaled_weights)
    sheet.add("--{}-param-gather", workload.block_matmul_format == NumberFormat::nvfp4 ? "fp4" : "fp8");
  sheet.express({"training.fp8_param_gather"});
  if (workload.loss == models::Loss::fused) sheet.add("--cross-entropy-loss-fusion --cross-entropy-fusion-impl te");
  if (workload.loss == models::Loss::fused || workload.loss == models::Loss::unfused) sheet.express({"training.loss"});
  if (workload.block_matmul_format != NumberFormat::tf32) sheet.express({"training.precision.compute"});
  if (workload.compute == NumberFormat::bf16 && reduce == NumberFormat::bf16) {
    sheet.add("--grad-reduce-in-bf16");
    sheet.express({"training.precision.reduce"});
  }
}

}  // namespace

void write_megatron(SettingsSheet& sheet) {
  const sim::Recomputation& recomputation = sheet.training.recomputation;
  write_megatron_layout(sheet);
  sheet.add("--seq-length {} --micro-batch-size {} --global-batch-size {}", sheet.workload.sequence_length,
            sheet.workload.samples, sheet.scenario.global_batch());
  write_megatron_numbers(sheet);
  write_megatron_experts(sheet);
  write_megatron_update(sheet);
  if (sheet.workload.multi_token_layers > 0) sheet.add("--mtp-num-layers {}", sheet.workload.multi_token_layers);
  sheet.express({"training.multi_token_layers"});
  if (recomputation.kind == sim::Recompute::attention) sheet.add("--recompute-granularity selective");
  if (recomputation.kind == sim::Recompute::submodules)
    sheet.add("--recompute-granularity selective --recompute-modules {}", recomputation.text(" "));
  if (recomputation.kind == sim::Recompute::full) {
    sheet.add("--recompute-granularity full --recompute-method block --recompute-num-layers {}",
              divide_up(sheet.recomputed_layers(), sheet.parallel.chunks()));
  }
  if (recomputation.kind != sim::Recompute::per_op) sheet.express({"training.recompute"});
}

}  // namespace steptime::frameworks
