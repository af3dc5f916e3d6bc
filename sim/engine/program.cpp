#include "sim/engine/program.hpp"

#include <set>

namespace steptime::sim {

std::vector<int> Program::communicators() const {
  std::set<int> used;
  for (const Task& task : tasks.distinct()) {
    if (task.call()) used.insert(task.call()->communicator);
  }
  return {used.begin(), used.end()};
}

std::map<Collective, Count> Job::calls() const {
  std::map<Collective, Count> counts;
  // A communicator's first member speaks for all. What only a faulty rank issues is listed, but not counted.
  for (int program = 0; program < length(programs); ++program) {
    const TaskList& tasks = programs[program].tasks;
    const std::vector<int> repeats = tasks.counts();
    for (int kind = 0; kind < length(repeats); ++kind) {
      if (const std::optional<Collective> call = tasks.distinct()[kind].call())
        counts[*call] +=
            program_of_rank[communicators[call->communicator].first_member()] == program ? repeats[kind] : 0;
    }
  }
  return counts;
}

}  // namespace steptime::sim
