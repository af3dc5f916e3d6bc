// Who talks to whom. Ranks count through the tensor group first, then context, then data, and last the pipeline, as in
// Megatron. Gradients are summed over context and data alike.
#pragma once

#include <optional>
#include <vector>

#include "models/workload.hpp"
#include "sim/collectives/collective.hpp"
#include "sim/training/policy.hpp"

namespace steptime {

/// The number of a communicator. A group of one rank has none.
using Group = std::optional<int>;

struct StageGroups {
  Group tensor;
  Group context;
  /// All the ranks that hold the same part of the model.
  Group data;
  /// Those of them that hold one copy of the sharded state between them.
  Group shard;
  /// Those that hold the same shard; without sharding, all of them.
  Group replicas;
  /// Those over which a layer is split between forward and backward.
  Group reshard;

  // Pairs of a sender and a receiver, in which a broadcast is a send. The last stage's next is the first.
  Group to_next;
  Group from_next;
  Group to_previous;
  Group from_previous;
  /// Pairs from the first stage and the last.
  Group ends;
};

struct Groups {
  Groups(const Policy& policy, const Split& split);

  std::vector<Communicator> communicators;
  std::vector<StageGroups> stages;
  int ranks_in_stage;
};

}  // namespace steptime
