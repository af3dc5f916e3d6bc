#include "planning/search/step_bounds.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "sim/training/model_state.hpp"
#include "sim/training/passes.hpp"

namespace steptime::planning {
namespace {

/// What one GPU can send, in bytes per second.
struct Reach {
  explicit Reach(const topologies::Cluster& cluster)
      : fabric(real(cluster.fabric.bandwidth.count())),
        network(fabric),
        domain(cluster.nodes.front().gpus * cluster.fabric.nodes_per_domain) {
    if (cluster.spans_fabrics())
      network = real(cluster.network->bandwidth.count()) * cluster.network->nics_per_node / cluster.nodes.front().gpus;
  }

  /// Returns the rate of a ring of `ranks` ranks that are `stride` apart. The ring uses the NICs of all its members in
  /// an NVLink domain.
  double in_ring(int ranks, int stride) const {
    return ranks * stride <= domain ? fabric : std::min(fabric, network * std::max(1, domain / stride));
  }

  double fabric;
  double network;
  int domain;
};

double seconds_of_data_parallelism(const sim::Scenario& scenario, const Arrangement& arrangement, double parameters) {
  const sim::Parallelism& parallel = scenario.parallel;
  const auto [stages, data_parallel_ranks, shards, micro_batches] = arrangement;
  const Reach reach(scenario.platform.cluster);
  const int tensor = scenario.parallel.mesh.size(models::Axis::tensor);
  const double size = parameters * real(size_of(scenario.training.reduce).count());
  const auto one_pass = [&](double bytes, int ranks, int stride) {
    return bytes * (ranks - 1) / ranks / reach.in_ring(ranks, stride);
  };
  const double scatters = parallel.options.gradient_sync == sim::GradientSync::last ? 1 : micro_batches;
  const double gathers =
      parallel.framework.sharding < sim::Sharding::parameters || !parallel.options.reshard_after_backward
          ? 1
          : micro_batches * (parallel.reshard_ranks() ? 2 : 1);
  return (scatters + gathers) * one_pass(size, shards, tensor) +
         (parallel.options.gradient_sync == sim::GradientSync::every ? micro_batches : 1) * 2 *
             one_pass(size / shards, data_parallel_ranks / shards, tensor * shards);
}

}  // namespace

StepBounds::StepBounds(const sim::Scenario& scenario, bool has_even_stages)
    : pipeline_(scenario.parallel.pipeline),
      min_virtual_stages_(sim::min_virtual_stages(pipeline_.schedule.function)),
      has_even_stages_(has_even_stages && min_virtual_stages_ == 1),
      is_noisy_(!scenario.platform.noise.sources.empty()) {
  const topologies::Cluster& cluster = scenario.platform.cluster;
  const sim::Training& training = scenario.training;
  const models::Graph graph = scenario.model.graph(training.workload, scenario.parallel.mesh);
  const sim::Tape tape = sim::record_tape(graph, training, sim::recompute_by_block(graph, training.recomputation));
  // With several kinds of GPU, the step waits for the slowest, but a stage may have only the quickest.
  std::optional<sim::Passes> quickest;

  for (const topologies::Gpu& gpu : cluster.gpu_kinds) {
    sim::Passes passes =
        sim::time_passes(tape, graph, sim::DeviceTimes(gpu, 1, cluster.ranks()), training.workload, scenario.parallel);
    if (!quickest || passes.time_at_peak < quickest->time_at_peak) quickest = std::move(passes);
  }

  const Reach reach(cluster);
  const int tensor = scenario.parallel.mesh.size(models::Axis::tensor);
  // Experts are sharded over more ranks than the dense weights are if fewer ranks split them.
  const double expert_weight = std::min(1.0, real(scenario.parallel.mesh.size(models::expert_parallel)) / tensor);
  std::set<models::TensorId> seen;
  const bool is_inside = tensor <= reach.domain && cluster.gpu_kinds.size() == 1;
  for (int block = 0; block < length(graph.blocks); ++block) {
    Cost cost;
    for (const auto* direction : {&quickest->forward, &quickest->reference, &quickest->backward}) {
      for (const sim::Segment& segment : (*direction)[block]) {
        const models::CollectiveCall* call =
            segment.collective != nullptr && segment.collective->axes == models::Axis::tensor ? segment.collective
                                                                                              : nullptr;
        const double size = call != nullptr ? real(call->size.count()) : 0;
        const double on_bus = call != nullptr ? size * sim::bus_factor(call->operation, tensor) : 0;
        cost.time += std::max(seconds(segment.time), is_inside ? size * (tensor - 1) / tensor / reach.fabric : 0);
        cost.likely_time +=
            std::max(seconds(std::max(segment.time, segment.host_time)), on_bus / reach.in_ring(tensor, 1));
        if (direction == &quickest->forward) {
          cost.forward_time += seconds(segment.time);
          if (training.offloaded_layers == 0) cost.saved += real(segment.memory.sum.change.total().count());
        }
        for (const models::TensorId id : segment.gradients)
          cost.parameters +=
              real(graph.tensors[id].elements()) * (graph.tensors[id].is_separate_expert ? expert_weight : 1);
      }
    }
    for (const models::Operator& op : graph.blocks[block].operators) {
      for (const models::TensorId id : op.parameters) {
        const models::Tensor& weights = graph.tensors[id];
        if (weights.is_frozen && seen.insert(id).second)
          cost.frozen += real(weights.size_in(training.workload.compute, weights.elements()).count());
      }
    }
    Cost& part = graph.blocks[block].is_main_layer() ? layers_.emplace_back() : layers_.empty() ? embedding_ : head_;
    part = part + cost;
    total_ = total_ + cost;
  }
}

std::pair<StepBounds::Cost, StepBounds::Cost> StepBounds::ends(int stages) const {
  if (stages == 1) return {total_, total_};
  const int share = has_even_stages_ ? layers() / stages : 0;
  return {std::reduce(layers_.begin(), layers_.begin() + share, embedding_),
          std::reduce(layers_.end() - share, layers_.end(), head_)};
}

const StepBounds::ScheduleFacts& StepBounds::schedule_facts(const Arrangement& arrangement) const {
  // More micro-batches than chunks can only add to those in flight, and would take long to play. With fewer, the
  // callers count no more in flight than there are.
  const int virtual_stages = arrangement.stages > 1 ? min_virtual_stages_ : 1;
  const sim::PipelineShape shape{.stages = arrangement.stages,
                                 .virtual_stages = virtual_stages,
                                 .micro_batches = arrangement.stages * virtual_stages};
  const auto [entry, is_new] = played_.try_emplace(shape.stages);
  if (is_new) {
    const sim::PipelineSchedule schedule = pipeline_.make_schedule(shape);
    entry->second = {sim::check_schedule(schedule, shape).in_flight.front(), schedule.splits_backward()};
  }
  return entry->second;
}

Bytes StepBounds::min_memory(const sim::Scenario& scenario, const Arrangement& arrangement) const {
  sim::Parallelism parallel = scenario.parallel;
  parallel.mesh = {{models::Axis::shard, arrangement.shard_group}};
  const models::Graph one_row_each{.tensors = {{.shape = {arrangement.shard_group}}}};
  const sim::ModelState state(one_row_each, parallel, scenario.training);
  const auto for_each_parameter = [&](Bytes size) { return real(size.count()) / arrangement.shard_group; };
  const double resident = for_each_parameter(state.parameters + state.optimizer +
                                             (parallel.framework.keeps_gradients ? state.gradients : Bytes()));
  const double frozen_share = parallel.options.offload == sim::Offload::all              ? 0
                              : parallel.framework.sharding == sim::Sharding::parameters ? 1.0 / arrangement.shard_group
                                                                                         : 1;
  const Cost first = ends(arrangement.stages).first;
  return Bytes(round_to_count(
      std::max({first.parameters * resident + first.frozen * frozen_share +
                    first.saved * std::min<double>(schedule_facts(arrangement).in_flight, arrangement.micro_batches),
                total_.parameters / arrangement.stages * for_each_parameter(state.total())})));
}

Duration StepBounds::min_time(const Arrangement& arrangement) const {
  if (is_noisy_) return {};
  const Cost last = ends(arrangement.stages).second;
  const double trip =
      schedule_facts(arrangement).splits_backward ? total_.forward_time - last.forward_time : total_.time - last.time;
  const double through_last = trip + arrangement.micro_batches * last.time;
  return from_seconds(std::max(through_last, arrangement.micro_batches * total_.time / arrangement.stages) *
                      (1 - 1e-9));
}

Duration StepBounds::likely_time(const sim::Scenario& scenario, const Arrangement& arrangement) const {
  const int stages = arrangement.stages;
  const double layer = (total_.likely_time - embedding_.likely_time - head_.likely_time) / layers();
  const double longest = std::max(ends(stages).second.likely_time, layer * real(divide_up(layers(), stages)));
  const double compute = total_.likely_time + (arrangement.micro_batches - 1) * longest;
  const double network = seconds_of_data_parallelism(scenario, arrangement, total_.parameters / stages);
  // Even overlapped communication slows the compute beside it.
  return from_seconds(scenario.parallel.options.overlap ? std::max(compute, network) + std::min(compute, network) / 4
                                                        : compute + network);
}

}  // namespace steptime::planning
