#include "sim/engine/program.hpp"

#include <set>

namespace steptime {

std::vector<int> Program::communicators() const {
  std::set<int> used;
  for (const Task& task : tasks) {
    if (task.collective) used.insert(task.collective->communicator);
  }
  return {used.begin(), used.end()};
}

std::map<Collective, Count> Job::calls() const {
  std::map<Collective, Count> counts;
  // A communicator's first member speaks for all. What only a faulty rank issues is listed, but not counted.
  for (int program = 0; program < length(programs); ++program) {
    for (const Task& task : programs[program].tasks) {
      if (task.collective)
        counts[*task.collective] +=
            program_of_rank[communicators[task.collective->communicator].first_member()] == program ? 1 : 0;
    }
  }
  return counts;
}

}  // namespace steptime
