#include "sim/training/step_context.hpp"

namespace steptime {

Groups::Groups(const Policy& policy, int ranks) {
  const auto add = [&](std::string name, int size, int stride) -> std::optional<int> {
    if (size == 1) return std::nullopt;
    communicators.push_back({std::move(name), size, stride});
    return length(communicators) - 1;
  };
  shard = add("shard group", policy.shard_group, 1);
  replicas = add("replicas", ranks / policy.shard_group, policy.shard_group);
  reshard = policy.reshard_group == policy.shard_group ? shard : add("reshard group", policy.reshard_group, 1);
}

StepContext::Marker StepContext::communicate(Activity activity, std::string_view subject, std::optional<int> group,
                                             Operation operation, Bytes size, Marker after) {
  if (!group) return after;
  Marker end{writer.communicate(activity, subject, {*group, operation, size}, std::move(after))};
  if (!policy.overlap) writer.wait(end);
  return end;
}

void StepContext::copy(Activity activity, std::string_view subject, Bytes traffic, int launches) {
  if (policy.staged && !graph.has_stated_times)
    writer.compute(activity, subject, roofline.streaming_time(traffic, launches));
}

}  // namespace steptime
