#pragma once

#include <string_view>
#include <utility>

#include "sim/engine/program.hpp"

namespace steptime::sim {

/// The allocations and frees of a segment of kernels: a range of its pass's events, and their sum.
struct SegmentMemory {
  int first_event = 0;
  int end_event = 0;
  Footprint sum;
};

/// Writes a Program in the order that a host would issue it. Compute is fused until something depends on it.
class ProgramWriter {
 public:
  /// The tasks that must have ended for the compute stream to be past some point.
  using Marker = std::vector<TaskId>;

  /// Writes for one stage of a pipeline. All `stages` stages share one limit on tasks.
  /// All that a step allocates and frees is scaled by `allocation_factor`.
  explicit ProgramWriter(int stages, double allocation_factor = 1);

  /// Throws InputError if a Program with `tasks` tasks would have no room for another.
  void expect_tasks(Count tasks) const;
  void compute(Activity activity, std::string_view subject, Duration time, Duration host_time = {});
  /// Adds any work but compute, on that work's own stream.
  TaskId issue(Activity activity, std::string_view subject, Task::Work work, Marker after, Duration host_time = {});
  /// The host waits for the task that was written last.
  void hold_host() {
    open_.back().holds_host = true;
    can_fuse_ = false;
  }
  /// Returns a marker for the end of all the work that the compute stream has been given so far.
  Marker here();
  /// Makes later compute wait for `tasks`.
  void wait(const Marker& tasks) { awaited_.insert(awaited_.end(), tasks.begin(), tasks.end()); }

  /// Declares tensors of these relative sizes, for allocations that are divided among them.
  SplitId split_like(std::vector<Count> sizes);
  /// Declares memory that the first step allocates at this point, and that every later step finds allocated.
  void keep(Category category, Bytes size, SplitId split = one_tensor);
  [[nodiscard]] Allocation allocate(Category category, Bytes size, PoolStream stream = PoolStream::compute,
                                    SplitId split = one_tensor);
  /// Allocates memory, and frees it at once.
  void touch(Category category, Bytes size, PoolStream stream = PoolStream::compute) {
    free(allocate(category, size, stream));
  }
  // These two do nothing for an empty allocation. MemoryEvent::Kind describes the second, and limit_lead.
  void free(const Allocation& allocation) { release(allocation, MemoryEvent::Kind::free); }
  void free_when_done(const Allocation& allocation) { release(allocation, MemoryEvent::Kind::free_when_done); }
  void limit_lead(int lead) { program_.allocations.add({{}, MemoryEvent::Kind::limit_lead, lead}, task_count()); }
  void set_repeating(bool is_repeating) { program_.allocations.set_repeating(is_repeating); }
  /// Sets aside `count` ids in a row for the buffers of micro-batches, and returns the first.
  AllocationId reserve_ids(Count count) { return std::exchange(next_id_, next_id_ + count); }
  /// Repeats a segment's allocations and frees for the micro-batch that has the ids from `first_id` on.
  void repeat(const SegmentMemory& memory, const AllocationLog::SharedEvents& events, AllocationId first_id);

  Program finish() &&;

 private:
  int task_count() const { return length(program_.tasks) + length(open_); }
  TaskId add(Activity activity, std::string_view subject, Task::Work work, Marker after);
  void close_tasks();
  void release(const Allocation& allocation, MemoryEvent::Kind kind);

  int max_tasks_;
  double allocation_factor_;
  Program program_;
  /// The tasks from the last compute task on, which may still change and so are not yet in the Program.
  std::vector<Task> open_;
  std::optional<TaskId> last_compute_;
  bool can_fuse_ = false;
  Marker awaited_;
  AllocationId next_id_ = 0;
  // The memory changes and the host time that have built up since the last compute task.
  Footprint memory_;
  Duration host_time_;
};

}  // namespace steptime::sim
