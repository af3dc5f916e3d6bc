#include "sim/training/chunk_context.hpp"

namespace steptime::sim {

StageContext::Marker StageContext::issue(Activity activity, std::string_view subject, Group group, Operation operation,
                                         Bytes size, Marker after) const {
  if (!group) return after;
  return {writer.issue(activity, subject, Collective{*group, operation, size}, std::move(after), call_time())};
}

StageContext::Marker StageContext::communicate(Activity activity, std::string_view subject, Group group,
                                               Operation operation, Bytes size, Marker after) const {
  Marker end = issue(activity, subject, group, operation, size, std::move(after));
  if (group && !parallel.options.overlap) writer.wait(end);
  return end;
}

void StageContext::block_on(Activity activity, std::string_view subject, Group group, Operation operation,
                            Bytes size) const {
  if (group) writer.wait(issue(activity, subject, group, operation, size, writer.here()));
}

void StageContext::run_hooks(Duration nominal) const {
  if (!has_stated_times) writer.compute(Activity::other, {}, {}, times.hook_time(nominal));
}

StageContext::Marker StageContext::transfer(CopyDirection direction, std::string_view subject, Bytes size, Marker after,
                                            Bytes collective) const {
  const Duration time = times.transfer_time(size, parallel.options.overlap ? collective : Bytes());
  Marker end{writer.issue(Activity::offload, subject, HostCopy{direction, time}, std::move(after))};
  if (!parallel.options.overlap) writer.wait(end);
  return end;
}

StageContext::Marker StageContext::bring_shard(std::string_view subject, Bytes whole, Marker after) const {
  const Bytes shard = whole / parallel.shard_ranks();
  return parallel.options.offload == Offload::all
             ? transfer(CopyDirection::to_gpu, subject, shard, std::move(after), whole - shard)
             : after;
}

void StageContext::copy(Activity activity, std::string_view subject, Bytes traffic, int launches) const {
  if (parallel.framework.makes_copies() && !has_stated_times)
    writer.compute(activity, subject, times.streaming_time(traffic, launches), times.launch_time(launches));
}

}  // namespace steptime::sim
