#include "sim/analysis/call_log.hpp"

namespace steptime::sim {

CallLog::CallLog(const Job& job, const Timeline& timeline)
    : job_(job), timeline_(timeline), histories_(job.communicators.size()) {
  for (int index = 0; index < timeline.ranks.count(); ++index) {
    const TaskList& tasks = job.programs[job.program_of_rank[timeline.ranks.representatives[index]]].tasks;
    for (TaskId id = 0; id < length(tasks); ++id) {
      const Span& span = timeline.spans[index][id];
      if (!tasks[id].call() || span.start == never) continue;
      History& history = histories_[tasks[id].call()->communicator][index];
      history.tasks.push_back(&tasks[id]);
      history.is_waiting = span.end == never;
    }
  }
}

const CallLog::History& CallLog::history(int communicator, Rank rank) const {
  const auto found = histories_[communicator].find(timeline_.ranks.class_of[rank]);
  return found == histories_[communicator].end() ? empty_ : found->second;
}

}  // namespace steptime::sim
