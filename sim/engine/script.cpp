#include "sim/engine/script.hpp"

#include <algorithm>

namespace steptime {

Script::Script(const Program& program, const std::map<Collective, Plan>& plans, bool feels_interference)
    : task_count_(length(program.tasks)), communicators_(program.communicators()), lanes_(communicators_.size() + 1) {
  TaskId since = step_start;
  Duration issuing;
  for (TaskId id = 0; id < task_count_; ++id) {
    const Task& task = program.tasks[id];
    Line line{.task = id,
              .host_since = since,
              .host_delay = issuing,
              .duration = task.duration(),
              .first_awaited = length(awaited_)};
    if (task.call()) {
      const auto& [collective, plan] = *plans.find(*task.call());
      line.collective = &collective;
      if (feels_interference && std::holds_alternative<Collective>(task.work))
        line.slowdown = static_cast<int>(plan.slowdown * whole_share);
    } else if (task.computes()) {
      // It may begin early enough to end just as its last kernel is issued.
      line.host_delay += task.host_time - task.duration();
    }
    awaited_.insert(awaited_.end(), task.after.begin(), task.after.end());
    if (since != step_start) awaited_.push_back(since);
    line.awaited_count = length(awaited_) - line.first_awaited;
    const int lane = task.call()       ? lane_of(task.call()->communicator)
                     : task.computes() ? 0
                                       : length(communicators_) + task.stream();
    lanes_.resize(std::max(length(lanes_), lane + 1));
    lanes_[lane].push_back(line);

    issuing = task.holds_host ? Duration() : issuing + task.host_time;
    if (task.holds_host) since = id;
  }
}

int Script::lane_of(int communicator) const {
  return 1 + static_cast<int>(std::ranges::lower_bound(communicators_, communicator) - communicators_.begin());
}

}  // namespace steptime
