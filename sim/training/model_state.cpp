#include "sim/training/model_state.hpp"

#include <numeric>
#include <utility>

#include "sim/training/bundles.hpp"

namespace steptime {

ModelState::ModelState(const Graph& graph, const Policy& policy, const Training& training)
    : format(policy.casting == Casting::master_copy ? training.workload.compute : training.master),
      gradient_format(policy.staging == Staging::in_place ? training.reduce : format) {
  std::vector<TensorId> all(graph.tensors.size());
  std::iota(all.begin(), all.end(), 0);
  owned = padded_elements(graph, trainable_among(graph, all), policy) / policy.shard_group;
  const auto shard_in = [&](NumberFormat kept) { return padded_size(graph, all, policy, kept) / policy.shard_group; };
  parameters = policy.sharding == Sharding::parameters ? shard_in(format) : padded_size(graph, all, Policy(), format);
  gradients =
      size_of(gradient_format) * (policy.sharding >= Sharding::gradients ? owned : graph.trainable_parameters());

  const Optimizer& rule = training.optimizer;
  const Bytes master_copy = rule.updates() && format != training.master ? size_of(training.master) : Bytes();
  optimizer = (master_copy + rule.state_size.value_or(size_of(training.master)) * rule.states) * owned;
  if (policy.offload == Offload::none) return;

  const bool needs_copy = master_copy == Bytes() && policy.offload == Offload::optimizer;
  on_host = std::exchange(optimizer, {}) + size_of(training.master) * owned * (needs_copy ? 2 : 1);
  if (policy.offloads_gradients()) gradients = {};
  if (policy.offload == Offload::all) on_host += std::exchange(parameters, {});
}

}  // namespace steptime
