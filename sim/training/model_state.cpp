#include "sim/training/model_state.hpp"

#include <numeric>

#include "sim/training/bundles.hpp"

namespace steptime {

ModelState::ModelState(const Graph& graph, const Policy& policy, const Training& training)
    : format(policy.casting == Casting::master_copy ? training.workload.compute : training.master),
      gradient_format(policy.staging == Staging::in_place ? training.reduce : format) {
  std::vector<TensorId> all(graph.tensors.size());
  std::iota(all.begin(), all.end(), 0);
  owned = padded_elements(graph, all, policy) / policy.shard_group;

  const auto stored = [&](Sharding from) { return policy.sharding >= from ? owned : graph.parameters(); };
  parameters = size_of(format) * stored(Sharding::parameters);
  gradients = size_of(gradient_format) * stored(Sharding::gradients);
  const Optimizer& rule = training.optimizer;
  const Bytes master_copy = rule.updates() && format != training.master ? size_of(training.master) : Bytes();
  optimizer = (master_copy + rule.state_size.value_or(size_of(training.master)) * rule.states) * owned;
}

}  // namespace steptime
