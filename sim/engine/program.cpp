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
  // A communicator's members all issue the same collectives on it, so the first one's Program speaks for it.
  for (int program = 0; program < length(programs); ++program) {
    for (const Task& task : programs[program].tasks) {
      if (task.collective && program_of_rank[communicators[task.collective->communicator].first] == program)
        ++counts[*task.collective];
    }
  }
  return counts;
}

}  // namespace steptime
