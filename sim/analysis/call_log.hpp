// The collectives that each rank entered, as NCCL's flight recorder would list them. It holds nothing that a rank had
// yet to begin.
#pragma once

#include "sim/engine/program.hpp"
#include "sim/engine/timeline.hpp"

namespace steptime::sim {

/// What a rank asked for. NCCL sees the operation and the size, but not what the buffer holds.
struct Call {
  Operation operation;
  Bytes size;
  std::string subject;

  bool fits(const Call& other) const { return operation == other.operation && size == other.size; }
  auto operator<=>(const Call&) const = default;
};

class CallLog {
 public:
  struct History {
    std::vector<const Task*> tasks;
    /// Whether the rank is still waiting in the last of `tasks`.
    bool is_waiting = false;

    Call call(int number) const {
      return {tasks[number]->call()->operation, tasks[number]->call()->size, tasks[number]->subject};
    }
  };

  /// Keeps references to `job` and `timeline`.
  CallLog(const Job& job, const Timeline& timeline);

  const std::vector<Communicator>& communicators() const { return job_.communicators; }
  const Partition& ranks() const { return timeline_.ranks; }
  /// Returns the history of each class of ranks that entered any of the communicator's collectives.
  const std::map<int, History>& histories(int communicator) const { return histories_[communicator]; }
  const History& history(int communicator, Rank rank) const;

 private:
  const Job& job_;
  const Timeline& timeline_;
  std::vector<std::map<int, History>> histories_;
  History empty_;
};

}  // namespace steptime::sim
