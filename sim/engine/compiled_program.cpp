#include "sim/engine/compiled_program.hpp"

#include <algorithm>

namespace steptime::sim {

CompiledProgram::CompiledProgram(const Program& program, const std::map<Collective, CollectivePlan>& plans,
                                 bool feels_interference)
    : task_count_(length(program.tasks)), communicators_(program.communicators()), lanes_(communicators_.size() + 1) {
  TaskId since = step_start;
  Duration issuing;
  for (TaskId id = 0; id < task_count_; ++id) {
    const Task& task = program.tasks[id];
    Instruction instruction{.task = id,
                            .host_since = since,
                            .host_delay = issuing,
                            .duration = task.duration(),
                            .first_awaited = length(awaited_)};
    if (task.call()) {
      const auto& [collective, plan] = *plans.find(*task.call());
      instruction.collective = &collective;
      if (feels_interference && std::holds_alternative<Collective>(task.work))
        instruction.slowdown = static_cast<int>(plan.slowdown * whole_share);
    } else if (task.computes()) {
      // Compute may begin early enough to end just as its last kernel is issued.
      instruction.host_delay += task.host_time - task.duration();
    }
    awaited_.insert(awaited_.end(), task.after.begin(), task.after.end());
    if (since != step_start) awaited_.push_back(since);
    instruction.awaited_count = length(awaited_) - instruction.first_awaited;
    const int lane = task.call()       ? lane_of(task.call()->communicator)
                     : task.computes() ? 0
                                       : length(communicators_) + task.stream();
    lanes_.resize(std::max(length(lanes_), lane + 1));
    lanes_[lane].push_back(instruction);

    issuing = task.holds_host ? Duration() : issuing + task.host_time;
    if (task.holds_host) since = id;
  }
}

int CompiledProgram::lane_of(int communicator) const {
  return 1 + static_cast<int>(std::ranges::lower_bound(communicators_, communicator) - communicators_.begin());
}

}  // namespace steptime::sim
