#include "sim/engine/program.hpp"

#include <set>

namespace steptime::sim {

std::optional<Collective> Task::call() const {
  if (const auto* send = std::get_if<Send>(&work)) return Collective{send->communicator, Operation::send, send->size};
  if (const auto* receive = std::get_if<Receive>(&work))
    return Collective{receive->communicator, Operation::send, receive->size};
  if (const auto* collective = std::get_if<Collective>(&work)) return *collective;
  return std::nullopt;
}

Duration Task::duration() const {
  if (const auto* copy = std::get_if<HostCopy>(&work)) return copy->duration;
  return computes() ? std::get<Compute>(work).duration : Duration();
}

StreamId Task::stream() const {
  if (const auto* copy = std::get_if<HostCopy>(&work)) return stream_of(copy->direction);
  return computes() ? compute_stream : stream_of(call().value().communicator);
}

MemoryUse Program::resident_use() const {
  MemoryUse use;
  for (const Allocation& allocation : resident) use[allocation.category] += allocation.size;
  return use;
}

std::vector<int> Program::communicators() const {
  std::set<int> used;
  for (const Task& task : tasks) {
    if (task.call()) used.insert(task.call()->communicator);
  }
  return {used.begin(), used.end()};
}

std::map<Collective, Count> Job::calls() const {
  std::map<Collective, Count> counts;
  // A communicator's first member speaks for all. What only a faulty rank issues is listed, but not counted.
  for (int program = 0; program < length(programs); ++program) {
    for (const Task& task : programs[program].tasks) {
      if (task.call())
        counts[*task.call()] +=
            program_of_rank[communicators[task.call()->communicator].first_member()] == program ? 1 : 0;
    }
  }
  return counts;
}

}  // namespace steptime::sim
