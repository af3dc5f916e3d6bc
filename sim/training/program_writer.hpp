#pragma once

#include <string_view>

#include "sim/engine/program.hpp"

namespace steptime {

/// Writes a Program in the order that a host would issue it. Compute is fused until something depends on it.
class ProgramWriter {
 public:
  /// What must have ended for the compute stream to be past some point.
  using Marker = std::vector<TaskId>;

  explicit ProgramWriter(const MemoryUse& resident) : program_{resident} {}

  void compute(Activity activity, std::string_view subject, Duration time);
  TaskId communicate(Activity activity, std::string_view subject, const Collective& collective, Marker after);
  /// The point that the compute stream has been given work up to.
  Marker here();
  /// Later compute waits for these.
  void wait(const Marker& tasks) { awaited_.insert(awaited_.end(), tasks.begin(), tasks.end()); }

  void allocate(Category category, Bytes size) { memory_.allocate(category, size); }
  void free(Category category, Bytes size) { memory_.free(category, size); }
  void use_memory(const Footprint& footprint) { memory_.append(footprint); }

  Program finish() &&;

 private:
  TaskId add(Task task);

  Program program_;
  std::optional<TaskId> last_compute_;
  bool can_fuse_ = false;
  Marker awaited_;
  /// Since the last compute.
  Footprint memory_;
};

}  // namespace steptime
