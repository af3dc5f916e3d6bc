#include "sim/engine/allocations.hpp"

namespace steptime::sim {

void AllocationLog::add(MemoryEvent event, int tasks) {
  own_.push_back(std::move(event));
  add(nullptr, length(own_) - 1, length(own_), 0, tasks);
}

void AllocationLog::add(const SharedEvents& events, int first, int end, AllocationId first_id, int tasks) {
  if (first == end) return;
  if (Run* last = runs_.empty() ? nullptr : &runs_.back(); last != nullptr && last->shared == events &&
                                                           last->end == first && last->first_id == first_id &&
                                                           last->tasks == tasks) {
    last->end = end;
  } else {
    runs_.push_back({.shared = events, .first = first, .end = end, .first_id = first_id, .tasks = tasks});
  }
}

void AllocationLog::for_each(const std::function<void(const MemoryEvent& event, int tasks)>& visit) const {
  for (const Run& run : runs_) {
    for (int index = run.first; index < run.end; ++index) {
      MemoryEvent event = (run.shared ? *run.shared : own_)[index];
      event.allocation.id += run.first_id;
      visit(event, run.tasks);
    }
  }
}

}  // namespace steptime::sim
