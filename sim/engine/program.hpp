// One training step as data: tasks on in-order streams, with their dependencies and the memory that they take.
#pragma once

#include <map>
#include <vector>

#include "sim/engine/task.hpp"

namespace steptime::sim {

struct Program {
  /// What is allocated between steps.
  MemoryUse resident;
  AllocationLog allocations;
  /// The relative sizes of the tensors among which some allocations are divided.
  std::vector<std::vector<Count>> splits;
  /// The tasks in the order that the host issues them, which is also the order in which it allocates and frees.
  TaskList tasks;

  /// Returns the communicators that the tasks use, in ascending order.
  std::vector<int> communicators() const;
};

/// Ranks in the same role share a Program.
struct Job {
  std::vector<Communicator> communicators;
  std::vector<Program> programs;
  std::vector<int> program_of_rank;
  /// Whether collectives slow the compute that overlaps them. If false, compute takes exactly its duration.
  bool feels_interference = false;

  /// How often each group runs each collective.
  std::map<Collective, Count> calls() const;
};

}  // namespace steptime::sim
