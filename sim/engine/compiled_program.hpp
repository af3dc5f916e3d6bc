// A Program, laid out for the engine, which reads it once for each class of ranks and so wants it compact.
#pragma once

#include <span>

#include "sim/engine/program.hpp"
#include "sim/network/tuner.hpp"

namespace steptime::sim {

/// Slowdowns are integers in units of 1 / whole_share, so that their sums are exact.
inline constexpr int whole_share = 1'000'000;

class CompiledProgram {
 public:
  static constexpr TaskId step_start = -1;

  /// A set of lanes, with a bit for each.
  using Lanes = std::uint64_t;

  struct Instruction {
    TaskId task;
    /// The last task that the host waited for, and how long after that task's end the host lets this task begin.
    TaskId host_since;
    Duration host_delay;
    Duration duration;
    /// The plan of the task's collective, which is null for compute and for host copies.
    const CollectivePlan* plan;
    int first_awaited;
    int awaited_count;
    /// The other lanes that have a task which waits for this one.
    Lanes wakes = 0;
    /// For a collective, the communicators with a task that is not sure to end before it or to start after it.
    CommunicatorMask beside = 0;
  };

  /// A collective that slows the compute beside it.
  struct Interferer {
    TaskId task;
    int slowdown;
    /// How many compute tasks must have ended before the collective can start.
    int computed_before;
  };

  CompiledProgram() = default;
  /// Keeps pointers into `plans`.
  CompiledProgram(const Program& program, const std::map<Collective, CollectivePlan>& plans, bool feels_interference);

  int task_count() const { return task_count_; }
  /// Returns the instructions of each stream that the program uses, with compute first and host copies last.
  const std::vector<std::vector<Instruction>>& lanes() const { return lanes_; }
  int lane_of(int communicator) const { return lane_of_communicator_[communicator]; }
  /// Returns the tasks of other lanes that must end before `instruction` starts, less some that the others imply.
  std::span<const TaskId> awaited(const Instruction& instruction) const {
    return std::span(awaited_).subspan(instruction.first_awaited, instruction.awaited_count);
  }
  /// Returns the interferers of each lane that has any, in order.
  const std::vector<std::vector<Interferer>>& interferers() const { return interferers_; }

 private:
  int task_count_ = 0;
  std::vector<int> lane_of_communicator_;
  std::vector<std::vector<Instruction>> lanes_;
  std::vector<TaskId> awaited_;
  std::vector<std::vector<Interferer>> interferers_;
};

}  // namespace steptime::sim
