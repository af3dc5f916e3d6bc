#include "sim/training/program_writer.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/limits.hpp"
#include "core/unit_text.hpp"

namespace steptime::sim {

ProgramWriter::ProgramWriter(int stages) : max_tasks_(std::min(max_tasks_of_rank, max_tasks_of_pipeline / stages)) {}

void ProgramWriter::expect_tasks(Count tasks) const {
  if (tasks < max_tasks_) return;
  throw InputError(
      fmt::format("training: one step has more tasks than the limit of {}; lower accumulation, or global_batch, "
                  "which counts samples and not tokens",
                  grouped_count(max_tasks_)));
}

TaskId ProgramWriter::add(Task task) {
  expect_tasks(length(program_.tasks));
  program_.tasks.push_back(std::move(task));
  return length(program_.tasks) - 1;
}

void ProgramWriter::compute(Activity activity, std::string_view subject, Duration time, Duration host_time) {
  host_time_ += host_time;
  if (time == Duration()) return;
  const Task* open = can_fuse_ && awaited_.empty() ? &program_.tasks[*last_compute_] : nullptr;
  if (open == nullptr || open->activity != activity || open->subject != subject) {
    last_compute_ = add({activity, std::string(subject), std::exchange(awaited_, {})});
    can_fuse_ = true;
  }
  std::get<Compute>(program_.tasks[*last_compute_].work).duration += time;
  program_.tasks[*last_compute_].host_time += std::exchange(host_time_, {});
  program_.tasks[*last_compute_].memory.append(std::exchange(memory_, {}));
}

TaskId ProgramWriter::issue(Activity activity, std::string_view subject, Task::Work work, Marker after,
                            Duration host_time) {
  return add({.activity = activity,
              .subject = std::string(subject),
              .after = std::move(after),
              .work = work,
              .host_time = host_time});
}

ProgramWriter::Marker ProgramWriter::here() {
  can_fuse_ = false;
  // A task of no length gathers the waits, so that markers stay short however many there are.
  if (awaited_.size() > 1) last_compute_ = add({Activity::other, "wait", std::exchange(awaited_, {})});
  Marker marker = awaited_;
  if (last_compute_) marker.push_back(*last_compute_);
  return marker;
}

void ProgramWriter::keep(Category category, Bytes size) {
  if (size > Bytes()) program_.resident.push_back({next_id_++, category, size});
}

Allocation ProgramWriter::allocate(Category category, Bytes size, StreamId stream) {
  const Allocation allocation{.id = next_id_++, .category = category, .size = size, .stream = stream};
  if (allocation.exists()) {
    memory_.allocate(category, size);
    program_.allocations.add({MemoryEvent::Kind::allocate, allocation}, length(program_.tasks));
  }
  return allocation;
}

void ProgramWriter::free(const Allocation& allocation, Marker last_uses) {
  if (!allocation.exists()) return;
  memory_.free(allocation.category, allocation.size);
  program_.allocations.add({MemoryEvent::Kind::free, allocation, std::move(last_uses)}, length(program_.tasks));
}

void ProgramWriter::repeat(const SegmentMemory& memory, const AllocationLog::SharedEvents& events,
                           AllocationId first_id) {
  memory_.append(memory.sum);
  program_.allocations.add(events, memory.first_event, memory.end_event, first_id, length(program_.tasks));
}

Program ProgramWriter::finish() && {
  add({.subject = "end of step", .after = std::move(awaited_), .memory = memory_});
  return std::move(program_);
}

}  // namespace steptime::sim
