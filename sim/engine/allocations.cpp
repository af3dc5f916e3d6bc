#include "sim/engine/allocations.hpp"

#include <algorithm>
#include <utility>

#include "core/errors.hpp"

namespace steptime::sim {

void AllocationLog::add(const MemoryEvent& event, int tasks) {
  ensure(std::in_range<std::uint16_t>(event.last_uses.size()), "a buffer is last used by few tasks");
  own_.push_back({.id = event.allocation.id,
                  .size = event.allocation.size,
                  .stream = event.allocation.stream,
                  .last_uses = static_cast<std::uint16_t>(event.last_uses.size()),
                  .category = event.allocation.category,
                  .kind = event.kind});
  last_uses_.insert(last_uses_.end(), event.last_uses.begin(), event.last_uses.end());
  add({own, length(own_) - 1, length(own_), tasks, 0});
}

void AllocationLog::add(const SharedEvents& events, int first, int end, AllocationId first_id, int tasks) {
  if (first == end) return;
  const auto source = static_cast<int>(std::ranges::find(shared_, events) - shared_.begin());
  if (source == length(shared_)) shared_.push_back(events);
  add({source, first, end, tasks, first_id});
}

void AllocationLog::add(const Run& run) {
  Run* last = runs_.empty() ? nullptr : &runs_.back();
  if (last != nullptr && last->source == run.source && last->end == run.first && last->first_id == run.first_id &&
      last->tasks == run.tasks) {
    last->end = run.end;
  } else {
    runs_.push_back(run);
  }
}

void AllocationLog::for_each(const std::function<void(const MemoryEvent& event, int tasks)>& visit) const {
  auto next_use = last_uses_.begin();
  const auto unpack = [&](const PackedEvent& event) {
    const auto first_use = std::exchange(next_use, next_use + event.last_uses);
    return MemoryEvent{event.kind,
                       {.id = event.id, .category = event.category, .size = event.size, .stream = event.stream},
                       {first_use, next_use}};
  };
  for (const Run& run : runs_) {
    for (int index = run.first; index < run.end; ++index) {
      MemoryEvent event = run.source == own ? unpack(own_[index]) : (*shared_[run.source])[index];
      event.allocation.id += run.first_id;
      visit(event, run.tasks);
    }
  }
}

}  // namespace steptime::sim
