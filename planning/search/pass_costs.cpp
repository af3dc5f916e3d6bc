#include "planning/search/pass_costs.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "sim/training/passes.hpp"

namespace steptime::planning {
namespace {

constexpr std::array cost_fields{
    &BlockCost::min_time, &BlockCost::min_forward_time, &BlockCost::time,       &BlockCost::paired_time,
    &BlockCost::saved,    &BlockCost::transient,        &BlockCost::parameters, &BlockCost::expert_parameters,
    &BlockCost::frozen};
/// The share of the experts' exchanges that a paired micro-batch fails to hide, since the two do not interlock exactly.
constexpr double unhidden_share = 0.08;

BlockCost least_of(BlockCost one, const BlockCost& other) {
  for (double BlockCost::*field : cost_fields) one.*field = std::min(one.*field, other.*field);
  return one;
}

/// A model with one layer of each kind, and how many layers each of those stands for.
struct ShortModel {
  explicit ShortModel(const sim::Scenario& scenario) : model(scenario.model), counts(model.layer_count(), 1) {
    auto* transformer = std::get_if<models::Transformer>(&model.architecture);
    // Which weights train may differ between layers of one kind.
    if (transformer == nullptr || scenario.training.workload.fine_tuning.freezes_any()) return;
    std::vector<models::Layer>& kinds = transformer->layers;
    counts.clear();
    // The last layer stays last, since multi-token layers copy it.
    const std::vector<models::Layer> all = std::exchange(kinds, {});
    for (auto layer = all.rbegin(); layer != all.rend(); ++layer) {
      if (std::ranges::count(kinds, *layer) > 0) continue;
      kinds.insert(kinds.begin(), *layer);
      counts.insert(counts.begin(), static_cast<int>(std::ranges::count(all, *layer)));
    }
  }

  models::Model model;
  std::vector<int> counts;
};

class PassCoster {
 public:
  PassCoster(const sim::Scenario& scenario, const CollectiveTimes& collectives)
      : scenario_(scenario),
        collectives_(collectives),
        cluster_(scenario.platform.cluster),
        times_(cluster_.gpu(), 1, cluster_.ranks()),
        short_(scenario),
        graph_(short_.model.graph(scenario.training.workload, scenario.parallel.mesh)) {}

  /// Every layer is recomputed as `recomputation` says, and none is offloaded.
  PassCosts cost(const sim::Recomputation& recomputation) const {
    sim::Training training = scenario_.training;
    training.offloaded_layers = 0;
    training.recomputation = recomputation;
    training.recomputation.fraction = 1;
    const sim::Tape tape = sim::record_tape(graph_, training, sim::recompute_by_block(graph_, training.recomputation));
    // With several kinds of GPU, the step waits for the slowest, but a stage may have only the quickest.
    std::optional<sim::Passes> quickest;
    for (const topologies::Gpu& gpu : cluster_.gpu_kinds) {
      sim::Passes passes = sim::time_passes(tape, graph_, sim::DeviceTimes(gpu, 1, cluster_.ranks()), training.workload,
                                            scenario_.parallel);
      if (!quickest || passes.time_at_peak < quickest->time_at_peak) quickest = std::move(passes);
    }

    PassCosts costs{.layers = scenario_.model.layer_count()};
    std::set<models::TensorId> counted_weights;
    int kind = 0;
    for (int block = 0; block < length(graph_.blocks); ++block) {
      const BlockCost cost = cost_of_block(quickest.value(), block) + weights_of_block(block, counted_weights);
      if (graph_.blocks[block].is_main_layer()) {
        costs.min_layer = kind == 0 ? cost : least_of(costs.min_layer, cost);
        costs.layer = costs.layer + cost * (real(short_.counts[kind++]) / costs.layers);
      } else {
        BlockCost& end = kind == 0 ? costs.embedding : costs.head;
        end = end + cost;
      }
    }
    const models::Workload& workload = training.workload;
    costs.message = real(workload.samples) * real(workload.typical_length()) *
                    real(scenario_.model.hidden_size().value_or(0)) * real(size_of(workload.compute).count()) /
                    scenario_.parallel.mesh.size({models::Axis::tensor, models::Axis::context});
    return costs;
  }

 private:
  Transfer transfer_of(const models::CollectiveCall& call) const {
    const models::Mesh& mesh = scenario_.parallel.mesh;
    const Transfer transfer =
        collectives_.curve(call.operation, {mesh.size(call.axes), mesh.stride(call.axes)}).at(real(call.size.count()));
    const std::optional<sim::OwnKernels>& kernels = scenario_.parallel.dispatch_kernels;
    if (!kernels || !call.is_exchange) return transfer;
    const double time = std::max(transfer.time, seconds(call.size / kernels->rate));
    return {time, time * kernels->compute_share};
  }

  /// Returns the time of one of a run of equal blocks. The experts' exchanges are free if `hidden` is given, and are
  /// added to that.
  double time_of(const std::vector<sim::Segment>& segments, Transfer* hidden) const {
    double gpu = 0;
    double host = 0;
    double first_lap = 0;
    for (const bool is_first : {true, false}) {
      Transfer under_way;
      for (const sim::Segment& segment : segments) {
        if (segment.collective != nullptr) {
          const Transfer own = transfer_of(*segment.collective);
          host += seconds(times_.call_time());
          if (hidden != nullptr && segment.collective->is_exchange) {
            *hidden = *hidden + own * 0.5;
          } else {
            under_way = {std::max(under_way.time, own.time), under_way.interference + own.interference};
          }
        }
        host += seconds(segment.host_time);
        if (segment.is_awaited_later) continue;
        gpu = std::max(gpu + std::exchange(under_way, {}).beside(seconds(segment.time)), host);
        if (segment.holds_host) host = gpu;
      }
      if (is_first) first_lap = gpu;
    }
    return gpu - first_lap;
  }

  double min_time_of(const sim::Segment& segment) const {
    const int tensor = scenario_.parallel.mesh.size(models::Axis::tensor);
    const bool is_bound = segment.collective != nullptr && segment.collective->axes == models::Axis::tensor &&
                          !segment.is_awaited_later && cluster_.gpu_kinds.size() == 1 &&
                          tensor <= cluster_.nodes.front().gpus * cluster_.fabric.nodes_per_domain;
    return std::max(
        seconds(segment.time),
        is_bound ? seconds(segment.collective->size / cluster_.fabric.bandwidth) * (tensor - 1) / tensor : 0);
  }

  BlockCost cost_of_block(const sim::Passes& passes, int block) const {
    BlockCost cost;
    Transfer exchanges;
    sim::Footprint memory;
    for (const auto* pass : {&passes.forward, &passes.reference, &passes.backward}) {
      const std::vector<sim::Segment>& segments = (*pass)[block];
      const double time = time_of(segments, nullptr);
      cost.time += time;
      cost.paired_time += scenario_.parallel.mesh.separates_experts() ? time_of(segments, &exchanges) : time;
      for (const sim::Segment& segment : segments) {
        cost.min_time += min_time_of(segment);
        memory.append(segment.memory.sum);
        for (const models::TensorId id : segment.gradients) {
          const models::Tensor& tensor = graph_.tensors[id];
          (tensor.is_separate_expert ? cost.expert_parameters : cost.parameters) += real(tensor.elements());
        }
      }
      if (pass != &passes.forward) continue;
      cost.min_forward_time = cost.min_time;
      cost.saved = real(memory.change.total().count());
    }
    cost.paired_time = std::lerp(exchanges.beside(cost.paired_time), cost.time, unhidden_share);
    cost.transient = real(memory.peak.total().count()) - cost.saved;
    return cost;
  }

  BlockCost weights_of_block(int block, std::set<models::TensorId>& counted_weights) const {
    BlockCost cost;
    for (const models::Operator& op : graph_.blocks[block].operators) {
      for (const models::TensorId id : op.parameters) {
        const models::Tensor& weights = graph_.tensors[id];
        if (weights.is_frozen && counted_weights.insert(id).second)
          cost.frozen += real(weights.size_in(scenario_.training.workload.compute, weights.elements()).count());
      }
    }
    return cost;
  }

  const sim::Scenario& scenario_;
  const CollectiveTimes& collectives_;
  const topologies::Cluster& cluster_;
  sim::DeviceTimes times_;
  ShortModel short_;
  models::Graph graph_;
};

void offload_activations(const sim::Scenario& scenario, PassCosts& costs) {
  const double share = scenario.training.offloaded_layers;
  const sim::DeviceTimes times(scenario.platform.cluster.gpu());
  BlockCost& layer = costs.layer;
  const double copy = seconds(times.transfer_time(Bytes(round_to_count(std::max(0.0, layer.saved) * share))));
  // Forward is about a third of a layer's time.
  const double exposed = std::max(0.0, copy - layer.time / 3) + std::max(0.0, copy - layer.time * 2 / 3);
  layer.time += exposed;
  layer.paired_time += exposed;
  layer.transient += layer.saved;
  layer.saved *= 1 - share;
  for (BlockCost* cost : {&costs.min_layer, &costs.embedding}) cost->saved = 0;
}

}  // namespace

BlockCost BlockCost::operator+(const BlockCost& other) const {
  BlockCost sum = *this;
  for (double BlockCost::*field : cost_fields) sum.*field += other.*field;
  return sum;
}

BlockCost BlockCost::operator*(double factor) const {
  BlockCost product = *this;
  for (double BlockCost::*field : cost_fields) product.*field *= factor;
  return product;
}

PassCosts cost_passes(const sim::Scenario& scenario, const CollectiveTimes& collectives) {
  const PassCoster coster(scenario, collectives);
  const sim::Recomputation& recomputation = scenario.training.recomputation;
  PassCosts costs = coster.cost(recomputation);
  if (recomputation.fraction < 1 && costs.layers > 0) {
    const PassCosts plain = coster.cost({});
    const double share = std::round(recomputation.fraction * costs.layers) / costs.layers;
    const BlockCost recomputed = std::exchange(costs.layer, costs.layer * share + plain.layer * (1 - share));
    costs.layer.transient = recomputed.transient;
    costs.min_layer = least_of(costs.min_layer, plain.min_layer);
    costs.embedding = least_of(costs.embedding, plain.embedding);
    costs.head = least_of(costs.head, plain.head);
    // Which layers are recomputed is known only where they are all alike.
    if (costs.min_layer.min_time * (1 + 1e-9) < plain.layer.min_time) costs.layer.min_time = plain.layer.min_time;
  }
  if (scenario.training.offloaded_layers > 0) offload_activations(scenario, costs);
  return costs;
}

}  // namespace steptime::planning
