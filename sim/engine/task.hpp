// The tasks of a Program, and the list that holds them.
#pragma once

#include <iterator>
#include <optional>
#include <string>
#include <unordered_map>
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
  host_update,
  allocator
};
inline constexpr auto activities =
    vocabulary<Activity>("activity", "forward", "backward", "recompute", "copy", "optimizer", "tensor", "context",
                         "expert", "pipeline", "gather", "reduce", "other", "offload", "host_update", "allocator");

/// The direction of a copy over PCIe.
enum class CopyDirection { to_host, to_gpu };

/// Compute has stream 0. Each direction over PCIe has a stream of its own, and so has each communicator, as in NCCL.
constexpr StreamId stream_of(CopyDirection direction) { return static_cast<int>(direction) + 1; }
constexpr StreamId stream_of(int communicator) { return communicator + 3; }

/// Kernels on the compute stream.
struct Compute {
  Duration duration;

  bool operator==(const Compute&) const = default;
};

/// A message to the second member of a pair.
struct Send {
  int communicator = 0;
  Bytes size;

  bool operator==(const Send&) const = default;
};

/// A message from the first member of a pair.
struct Receive {
  int communicator = 0;
  Bytes size;

  bool operator==(const Receive&) const = default;
};

/// A copy between the GPU and its host.
struct HostCopy {
  CopyDirection direction = CopyDirection::to_host;
  Duration duration;

  bool operator==(const HostCopy&) const = default;
};

struct Task {
  using Work = std::variant<Compute, Collective, Send, Receive, HostCopy>;

  Activity activity = Activity::other;
  /// What the task works on, such as "layer 3".
  std::string subject;
  /// The tasks that must end first, besides the one before this on its stream. Each is given by how many places it
  /// comes before this one, so the tasks of one micro-batch can equal those of the next.
  std::vector<int> waits_back;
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
  bool operator==(const Task&) const = default;
};

/// Tasks in order. A step of a million tasks has a few thousand that differ, so equal tasks are stored once.
class TaskList {
 public:
  class Iterator {
   public:
    // NOLINTBEGIN(readability-identifier-naming): the standard library's names.
    using difference_type = std::ptrdiff_t;
    using value_type = Task;
    // NOLINTEND(readability-identifier-naming)

    Iterator() = default;
    Iterator(const TaskList& list, TaskId id) : list_(&list), id_(id) {}

    const Task& operator*() const { return (*list_)[id_]; }
    Iterator& operator++() {
      ++id_;
      return *this;
    }
    Iterator operator++(int) { return {*list_, id_++}; }
    bool operator==(const Iterator&) const = default;

   private:
    const TaskList* list_ = nullptr;
    TaskId id_ = 0;
  };

  TaskList() = default;
  explicit TaskList(std::vector<Task> tasks);

  void push_back(Task&& task);

  std::size_t size() const { return kinds_.size(); }
  const Task& operator[](std::size_t id) const { return distinct_[kinds_[id]]; }
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, length(kinds_)}; }

  const std::vector<Task>& distinct() const { return distinct_; }
  /// Each task's index among the distinct ones.
  const std::vector<int>& kinds() const { return kinds_; }
  /// Returns how often each of the distinct tasks occurs.
  std::vector<int> counts() const;

 private:
  int kind_of(Task& task);

  std::vector<Task> distinct_;
  std::vector<int> kinds_;
  /// The kind that last followed each kind, which is the first guess at what follows it next.
  std::vector<int> successors_;
  std::unordered_multimap<std::uint64_t, int> kinds_by_hash_;
};

}  // namespace steptime::sim
