#include "sim/training/model_state.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "sim/training/buckets.hpp"

namespace steptime::sim {

ModelState::ModelState(const models::Graph& graph, const Parallelism& parallel, const Training& training)
    : format(parallel.framework.casting == Casting::master_copy ? training.workload.compute : training.master),
      gradient_format(parallel.framework.staging == Staging::in_place ? training.reduce : format) {
  std::vector<models::TensorId> all(graph.tensors.size());
  std::iota(all.begin(), all.end(), 0);
  std::erase_if(all, [&](models::TensorId id) { return !parallel.covers(graph.tensors[id]); });
  const std::vector<models::TensorId> trainable = trainable_among(graph, all);
  owned = padded_elements(graph, trainable, parallel) / parallel.shard_ranks();
  const auto shard_in = [&](NumberFormat kept) {
    return padded_size(graph, all, parallel, kept) / parallel.shard_ranks();
  };
  parameters = parallel.framework.sharding == Sharding::parameters ? shard_in(format)
                                                                   : padded_size(graph, all, Parallelism(), format);
  if (training.has_reference_copy()) reference = parameters;
  const Count trained = padded_elements(graph, trainable, Parallelism());
  gradients = size_of(gradient_format) * (parallel.framework.sharding >= Sharding::gradients ? owned : trained);

  const Optimizer& rule = training.optimizer;
  const bool has_copy =
      format != training.master || (parallel.framework.flat_optimizer && parallel.framework.sharding != Sharding::none);
  master_copy = rule.updates() && has_copy ? size_of(training.master) * owned : Bytes();
  const Bytes state = rule.state_size.value_or(size_of(training.master));
  Count embedded = 0;
  Count elements = 0;
  for (const models::TensorId id : trainable) {
    elements += graph.tensors[id].elements();
    largest_tensor = std::max(largest_tensor, graph.tensors[id].slots());
    embedded += graph.tensors[id].is_embedding ? graph.tensors[id].elements() : 0;
  }
  // Moments of a stated size do not widen with their tensor.
  const Count moments = owned - (rule.state_size ? (trained - elements) / parallel.shard_ranks() : 0);
  optimizer = master_copy + state * rule.states * moments +
              (rule.embedding_state_size.value_or(state) - state) * rule.states * (embedded / parallel.shard_ranks());
  if (parallel.options.offload == Offload::none) return;

  const bool needs_copy = std::exchange(master_copy, {}) == Bytes() && parallel.options.offload == Offload::optimizer;
  on_host = std::exchange(optimizer, {}) + size_of(training.master) * owned * (needs_copy ? 2 : 1);
  if (parallel.offloads_gradients()) gradients = {};
  if (parallel.options.offload == Offload::all) on_host += std::exchange(parameters, {}) + std::exchange(reference, {});
}

}  // namespace steptime::sim
