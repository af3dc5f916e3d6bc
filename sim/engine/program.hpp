// One training step as data: tasks on in-order streams, with their dependencies and the memory that they take.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sim/collectives/collective.hpp"
#include "sim/engine/footprint.hpp"

namespace steptime {

using TaskId = int;

/// What a task is for.
enum class Activity {
  forward,
  backward,
  recompute,
  copy,
  optimizer,
  tensor,
  context,
  pipeline,
  gather,
  reduce,
  other,
  offload,
  host_update
};
inline constexpr auto activities =
    vocabulary<Activity>("activity", "forward", "backward", "recompute", "copy", "optimizer", "tensor", "context",
                         "pipeline", "gather", "reduce", "other", "offload", "host_update");

/// Of a copy over PCIe.
enum class Way { to_host, to_gpu };

/// Compute has stream 0. Each way over PCIe has one of its own, and so has each communicator, as in NCCL.
inline constexpr int compute_stream = 0;
constexpr int stream_of(Way way) { return static_cast<int>(way) + 1; }
constexpr int stream_of(int communicator) { return communicator + 3; }

struct Task {
  Activity activity = Activity::other;
  /// What it works on, such as "layer 3".
  std::string subject;
  /// Earlier tasks that must end first, besides the one before it on its stream.
  std::vector<TaskId> after;
  /// Without one, it computes or transfers for `duration`.
  std::optional<Collective> collective;
  Duration duration;
  Footprint memory;
  /// What the host takes to issue it.
  Duration host_time;
  /// The host issues nothing more until it has ended.
  bool holds_host = false;
  std::optional<Way> transfer;

  /// As users know it. The send from one stage to another runs as a broadcast in a pair.
  Operation operation() const {
    return activity == Activity::pipeline ? Operation::send_recv : collective.value().operation;
  }
  int stream() const {
    return collective ? stream_of(collective->communicator) : transfer ? stream_of(*transfer) : compute_stream;
  }
  bool computes() const { return !collective && !transfer; }
};

struct Program {
  /// What is allocated between steps.
  MemoryUse resident;
  /// In the order that the host issues them, which is also the order in which it allocates and frees.
  std::vector<Task> tasks;

  /// Those that it uses, in order.
  std::vector<int> communicators() const;
};

/// Ranks in the same role share a Program.
struct Job {
  std::vector<Communicator> communicators;
  std::vector<Program> programs;
  std::vector<int> program_of_rank;
  /// Otherwise compute takes exactly its duration, whatever runs beside it.
  bool feels_interference = false;

  /// How often each group runs each collective.
  std::map<Collective, Count> calls() const;
};

}  // namespace steptime
