#include "planning/search/step_estimate.hpp"

#include <algorithm>

#include "sim/training/model_state.hpp"

namespace steptime::planning {
namespace {

/// Buckets and FSDP units are taken to have this many bytes.
constexpr double typical_collective = 0x1p28;
/// The bytes that a rank reads and writes for each parameter to add a gradient to its sum, or to pack and unpack it.
constexpr double copy_traffic = 12;

double bytes_of(NumberFormat format) { return real(size_of(format).count()); }

Transfer per_byte(const CollectiveTimes& collectives, Operation operation, GroupShape group) {
  return collectives.curve(operation, group).at(typical_collective) * (1 / typical_collective);
}

BlockCost cost_of_stage(const PassCosts& costs, const BlockCost& layer, const StageLoad& load) {
  BlockCost cost = layer * load.layers;
  if (load.has_embedding) cost = cost + costs.embedding;
  return load.has_head ? cost + costs.head : cost;
}

}  // namespace

StepEstimator::StepEstimator(const sim::Scenario& strategy, const Arrangement& arrangement,
                             const CollectiveTimes& collectives)
    : strategy_(strategy),
      send_(collectives.curve(Operation::send,
                              {std::min(2, arrangement.stages), arrangement.mesh->ranks() / arrangement.stages})) {
  const models::Mesh& mesh = *arrangement.mesh;
  const sim::Parallelism& parallel = strategy.parallel;
  const int in_stage = mesh.ranks() / arrangement.stages;
  const int tensor = mesh.size(models::Axis::tensor);
  dense_ = rates_of({in_stage / tensor, tensor}, arrangement.replicas, collectives);
  if (mesh.separates_experts()) {
    const int holders = mesh.size(models::expert_parallel);
    experts_ = rates_of({in_stage / holders, holders}, std::min(arrangement.replicas, in_stage / holders), collectives);
  }
  if (parallel.framework.sharding == sim::Sharding::parameters) {
    const int shards = in_stage / tensor / arrangement.replicas;
    frozen_share_ = parallel.options.offload == sim::Offload::all ? 0 : 1.0 / shards;
    frozen_gather_ = per_byte(collectives, Operation::all_gather, {shards, tensor});
  }
  for (const int ranks : {tensor, mesh.size(models::Axis::context), mesh.size(models::Axis::expert), arrangement.stages,
                          in_stage / tensor})
    buffers_ += ranks > 1 ? real(strategy.platform.collectives.buffers.group.count()) : 0;
}

StepEstimator::Rates StepEstimator::rates_of(GroupShape copies, int replicas,
                                             const CollectiveTimes& collectives) const {
  const sim::Training& training = strategy_.training;
  sim::Parallelism parallel = strategy_.parallel;
  const sim::Framework& framework = parallel.framework;
  const sim::DataParallelOptions& options = parallel.options;
  const GroupShape shards{copies.ranks / replicas, copies.stride};
  parallel.mesh = {{models::Axis::shard, shards.ranks}};
  const sim::ModelState state({.tensors = {{.shape = {shards.ranks}}}}, parallel, training);
  const Bytes resident = state.parameters + state.optimizer + (framework.keeps_gradients ? state.gradients : Bytes());
  Rates rates{.resident = real(resident.count()) / shards.ranks, .state = real(state.total().count()) / shards.ranks};

  const double reduced = bytes_of(training.reduce);
  const bool scatters = framework.summation == sim::Summation::scatter;
  const Transfer gather = per_byte(collectives, Operation::all_gather, shards);
  (options.gradient_sync == sim::GradientSync::last ? rates.each_step : rates.each_micro_batch) =
      (scatters ? gather : per_byte(collectives, Operation::all_reduce, copies)) * reduced;
  if (scatters) {
    Transfer& across = options.gradient_sync == sim::GradientSync::every ? rates.each_micro_batch : rates.each_step;
    across = across + per_byte(collectives, Operation::all_reduce, {replicas, shards.stride * shards.ranks}) *
                          (reduced / shards.ranks);
  }
  const double weights = bytes_of(training.workload.weights);
  const bool regathers = framework.sharding == sim::Sharding::parameters && options.reshard_after_backward;
  Transfer& gathers = regathers ? rates.each_micro_batch : rates.each_step;
  gathers = gathers + gather * weights;
  if (const std::optional<int> ranks = strategy_.parallel.reshard_ranks(); regathers && ranks) {
    const bool is_in_node = *ranks < strategy_.parallel.shard_ranks();
    const GroupShape group{is_in_node ? std::min(*ranks, shards.ranks) : shards.ranks, shards.stride};
    gathers = gathers + per_byte(collectives, Operation::all_gather, group) * weights;
    rates.state += is_in_node ? weights / group.ranks : 0;
  } else if (framework.sharding == sim::Sharding::parameters) {
    rates.state += weights;
  }
  const bool keeps_whole_gradients =
      framework.sharding >= sim::Sharding::gradients && options.gradient_sync == sim::GradientSync::last;
  rates.state += keeps_whole_gradients || framework.staging == sim::Staging::mirror ? reduced : 0;

  const topologies::Gpu& gpu = strategy_.platform.cluster.gpu();
  const double streaming = 1 / real(gpu.memory_bandwidth.count());
  const double updated = bytes_of(training.master) * training.optimizer.passes / shards.ranks;
  rates.copies = ((training.workload.fused_accumulation ? 0 : 1) + (framework.unpacks_gathers && regathers ? 1 : 0)) *
                 copy_traffic * streaming;
  rates.update = updated * streaming;
  if (options.offload == sim::Offload::none) return rates;
  const double carried = real(gpu.gpus_per_switch) / real(gpu.pcie_bandwidth.count()) / shards.ranks;
  rates.update = updated / real(gpu.host_bandwidth.count()) + (reduced + weights) * carried;
  if (options.offload == sim::Offload::all) rates.each_micro_batch.time += (2 * weights + reduced) * carried;
  return rates;
}

void StepEstimator::add_memory(const PassCosts& costs, const PipelineChoice& pipeline, const StageLoad& load,
                               Count micro_batches, StepEstimate& step) const {
  const auto held = [&](const BlockCost& layer, double Rates::*rate) {
    const BlockCost stage = cost_of_stage(costs, layer, load);
    return stage.parameters * dense_.*rate + stage.expert_parameters * experts_.*rate + stage.frozen * frozen_share_ +
           layer.saved * load.held_layers;
  };
  const double least = held(costs.min_layer, &Rates::resident);
  step.min_memory = std::max(step.min_memory, Bytes(round_to_count(std::max(0.0, least) * (1 - 1e-9))));

  double likely = held(costs.layer, &Rates::state) + costs.head.saved * load.held_heads + buffers_ +
                  std::max(costs.layer.transient, load.has_head ? costs.head.transient : 0);
  if (strategy_.parallel.framework.sharding == sim::Sharding::parameters) {
    // Two layers are gathered, and two are being reduced, beside the embedding and the head.
    const BlockCost gathered = costs.layer * 2 + cost_of_stage(costs, {}, load);
    likely += (gathered.parameters + gathered.expert_parameters) * 4 + gathered.frozen;
  }
  if (pipeline.stages > 1 && strategy_.parallel.framework.casting == sim::Casting::on_gather)
    likely += 2 * costs.message * pipeline.virtual_stages * real(micro_batches);
  step.likely_memory = std::max(step.likely_memory, Bytes(round_to_count(std::min(likely, 1e18))));
}

double StepEstimator::likely_seconds(const PassCosts& costs, const PipelineChoice& pipeline, const StageLoad& load,
                                     double micro_batches) const {
  const BlockCost stage = cost_of_stage(costs, costs.layer, load);
  const auto of_stage = [&](auto Rates::*rate) {
    return dense_.*rate * stage.parameters + experts_.*rate * stage.expert_parameters;
  };
  const bool overlaps = strategy_.parallel.options.overlap;
  const int chunks = pipeline.virtual_stages;
  const Transfer sends = send_.at(costs.message) * 2;
  const Transfer each = of_stage(&Rates::each_micro_batch) + frozen_gather_ * (2 * stage.frozen);
  const auto micro_batch = [&](double compute) {
    compute += of_stage(&Rates::copies);
    compute = chunks > 1 ? (sends * chunks).beside(compute) : compute + sends.time / 2;
    return overlaps ? each.beside(compute) : compute + each.time;
  };
  const double alone = micro_batch(stage.time);
  const double paired = pipeline.overlaps_experts
                            ? std::max(0.0, micro_batches - (pipeline.stages + 2.0 * (pipeline.stages - 1) / chunks))
                            : 0;
  const double longest_chunk =
      std::max(pipeline.longest_chunk * costs.layer.time, pipeline.last_chunk * costs.layer.time + costs.head.time);
  const double mean_chunk = costs.total().time / (pipeline.stages * chunks);
  const double bubble = pipeline.bubble * chunks * ((chunks > 1 ? longest_chunk : mean_chunk) + sends.time);

  // The passes of the last round hide the step's own collectives, apart from those of the first chunk.
  const Transfer once = of_stage(&Rates::each_step);
  const double window = overlaps ? alone * std::max(0.8, pipeline.stages * (chunks - 1.0) / chunks) : 0;
  const double tail = once.time / (chunks > 1 ? chunks * pipeline.stages : std::max(1, load.layers));
  const double exposed = std::min(once.time, once.beside(window) - window + tail);
  return (micro_batches - paired) * alone + paired * micro_batch(stage.paired_time) + bubble + exposed +
         of_stage(&Rates::update);
}

StepEstimate StepEstimator::estimate(const PassCosts& costs, const PipelineChoice& pipeline,
                                     Count micro_batches) const {
  const double count = real(micro_batches);
  const double trip = pipeline.leading_layers *
                      (pipeline.splits_backward ? costs.min_layer.min_forward_time : costs.min_layer.min_time);
  StepEstimate step;
  double least = count * costs.total().min_time / pipeline.stages;
  double likely = 0;
  for (const StageLoad& load : pipeline.loads) {
    least = std::max(least, count * cost_of_stage(costs, costs.min_layer, load).min_time +
                                (&load == &pipeline.loads.back() ? trip : 0));
    likely = std::max(likely, likely_seconds(costs, pipeline, load, count));
    add_memory(costs, pipeline, load, micro_batches, step);
  }
  // Noise can make a task quicker, as well as slower.
  if (strategy_.platform.noise.sources.empty()) step.min_time = from_seconds(std::min(least, 1e6) * (1 - 1e-6));
  step.likely_time = from_seconds(std::min(likely, 1e6));
  return step;
}

}  // namespace steptime::planning
