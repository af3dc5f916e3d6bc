#pragma once

#include <string_view>

#include "sim/engine/program.hpp"

namespace steptime {

/// Writes a Program in the order that a host would issue it. Compute is fused until something depends on it.
class ProgramWriter {
 public:
  /// What must have ended for the compute stream to be past some point.
  using Marker = std::vector<TaskId>;

  /// For one of the `stages` of a pipeline, which share a limit on tasks.
  explicit ProgramWriter(int stages);

  /// Throws InputError if there is no room for one more than these.
  void expect_tasks(Count tasks) const;
  void compute(Activity activity, std::string_view subject, Duration time, Duration host_time = {});
  /// Adds any work but compute, on that work's own stream.
  TaskId issue(Activity activity, std::string_view subject, Task::Work work, Marker after, Duration host_time = {});
  /// The host waits for the task that was written last.
  void hold_host() { program_.tasks.back().holds_host = true; }
  /// The point that the compute stream has been given work up to.
  Marker here();
  /// Later compute waits for these.
  void wait(const Marker& tasks) { awaited_.insert(awaited_.end(), tasks.begin(), tasks.end()); }

  void allocate(Category category, Bytes size) { memory_.allocate(category, size); }
  void free(Category category, Bytes size) { memory_.free(category, size); }
  void use_memory(const Footprint& footprint) { memory_.append(footprint); }

  Program finish(const MemoryUse& resident) &&;

 private:
  TaskId add(Task task);

  int most_tasks_;
  Program program_;
  std::optional<TaskId> last_compute_;
  bool can_fuse_ = false;
  Marker awaited_;
  /// Since the last compute.
  Footprint memory_;
  Duration host_time_;
};

}  // namespace steptime
