#include "sim/training/groups.hpp"

#include <fmt/format.h>

namespace steptime {

Groups::Groups(const Policy& policy, const Split& split)
    : stages(policy.pipeline.stages), ranks_in_stage(split.tensor * policy.holders) {
  const auto pair = [&](std::string name, int from, int to) -> Group {
    communicators.push_back({std::move(name), 2, (to - from) * ranks_in_stage, from * ranks_in_stage, ranks_in_stage});
    return length(communicators) - 1;
  };
  for (int stage = 0; stage < length(stages); ++stage) {
    const auto within = [&](std::string name, int size, int stride) -> Group {
      if (size == 1) return std::nullopt;
      communicators.push_back({std::move(name), size, stride, stage * ranks_in_stage, ranks_in_stage / size});
      return length(communicators) - 1;
    };
    StageGroups& own = stages[stage];

    own.shard = within("shard group", policy.shard_group, split.tensor);
    own.replicas = within("replicas", policy.holders / policy.shard_group, split.tensor * policy.shard_group);
    own.reshard = policy.reshard_group == policy.shard_group
                      ? own.shard
                      : within("reshard group", policy.reshard_group.value_or(1), split.tensor);
    own.data = !own.replicas ? own.shard
               : !own.shard  ? own.replicas
                             : within("data group", policy.holders, split.tensor);
    own.tensor = within("tensor group", split.tensor, 1);
    own.context = within("context group", split.context, split.tensor);

    const int next = (stage + 1) % length(stages);
    if (next == 0 && policy.pipeline.virtual_stages == 1) continue;
    own.to_next = stages[next].from_previous = pair(fmt::format("stage {} to {}", stage, next), stage, next);
    own.from_next = stages[next].to_previous = pair(fmt::format("stage {} back to {}", next, stage), next, stage);
  }
  if (stages.size() > 1) stages.front().ends = stages.back().ends = pair("first and last stage", 0, length(stages) - 1);
}

}  // namespace steptime
