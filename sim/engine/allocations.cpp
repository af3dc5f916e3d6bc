#include "sim/engine/allocations.hpp"

#include <algorithm>

namespace steptime::sim {

void AllocationLog::add(const MemoryEvent& event, int tasks) {
  own_.push_back(event);
  add({0, own, length(own_) - 1, length(own_), tasks, is_repeating_});
}

void AllocationLog::add(const SharedEvents& events, int first, int end, AllocationId first_id, int tasks) {
  if (first == end) return;
  const auto source = static_cast<int>(std::ranges::find(shared_, events) - shared_.begin());
  if (source == length(shared_)) shared_.push_back(events);
  add({first_id, source, first, end, tasks, is_repeating_});
}

void AllocationLog::add(const Run& run) {
  Run* last = runs_.empty() ? nullptr : &runs_.back();
  if (last != nullptr && last->source == run.source && last->end == run.first && last->first_id == run.first_id &&
      last->tasks == run.tasks && last->is_repeat == run.is_repeat) {
    last->end = run.end;
  } else {
    runs_.push_back(run);
  }
}

}  // namespace steptime::sim
