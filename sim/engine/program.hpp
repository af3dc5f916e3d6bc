// One training step as data: tasks on in-order streams, with their dependencies and the memory that they take.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "sim/collectives/collective.hpp"
#include "sim/engine/allocations.hpp"

namespace steptime::sim {

/// What a task is for.
enum class Activity {
  forward,
  backward,
  recompute,
  copy,
  optimizer,
  tensor,
  context,
  expert,
  pipeline,
  gather,
  reduce,
  other,
  offload,
  host_update
};
inline constexpr auto activities =
    vocabulary<Activity>("activity", "forward", "backward", "recompute", "copy", "optimizer", "tensor", "context",
                         "expert", "pipeline", "gather", "reduce", "other", "offload", "host_update");

/// The direction of a copy over PCIe.
enum class CopyDirection { to_host, to_gpu };

/// Compute has stream 0. Each direction over PCIe has a stream of its own, and so has each communicator, as in NCCL.
constexpr StreamId stream_of(CopyDirection direction) { return static_cast<int>(direction) + 1; }
constexpr StreamId stream_of(int communicator) { return communicator + 3; }

/// Kernels on the compute stream.
struct Compute {
  Duration duration;
};

/// A message to the second member of a pair.
struct Send {
  int communicator = 0;
  Bytes size;
};

/// A message from the first member of a pair.
struct Receive {
  int communicator = 0;
  Bytes size;
};

/// A copy between the GPU and its host.
struct HostCopy {
  CopyDirection direction = CopyDirection::to_host;
  Duration duration;
};

struct Task {
  using Work = std::variant<Compute, Collective, Send, Receive, HostCopy>;

  Activity activity = Activity::other;
  /// What the task works on, such as "layer 3".
  std::string subject;
  /// Earlier tasks that must end first, besides the one before this on its stream.
  std::vector<TaskId> after;
  Work work;
  /// The sum of the allocations and frees since the compute task before this one.
  Footprint memory;
  /// The time that the host takes to issue the task.
  Duration host_time;
  /// The host issues nothing more until the task has ended.
  bool holds_host = false;

  bool computes() const { return std::holds_alternative<Compute>(work); }
  /// What the task asks of its communicator, if it has one. A send and its receive ask for the same thing.
  std::optional<Collective> call() const;
  /// The duration of compute or of a copy. It is zero for a collective, send or receive, whose time the network
  /// decides.
  Duration duration() const;
  StreamId stream() const;
};

struct Program {
  /// What is allocated between steps.
  std::vector<Allocation> resident;
  AllocationLog allocations;
  /// The tasks in the order that the host issues them, which is also the order in which it allocates and frees.
  std::vector<Task> tasks;

  MemoryUse resident_use() const;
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
