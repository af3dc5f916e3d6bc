#include "sim/training/program_writer.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/limits.hpp"
#include "core/unit_text.hpp"

namespace steptime::sim {

ProgramWriter::ProgramWriter(int stages, double allocation_factor)
    : max_tasks_(std::min(max_tasks_of_rank, max_tasks_of_pipeline / stages)), allocation_factor_(allocation_factor) {}

void ProgramWriter::expect_tasks(Count tasks) const {
  if (tasks < max_tasks_) return;
  throw InputError(
      fmt::format("training: one step has more tasks than the limit of {}; lower accumulation, or global_batch, "
                  "which counts samples and not tokens",
                  grouped_count(max_tasks_)));
}

TaskId ProgramWriter::add(Activity activity, std::string_view subject, Task::Work work, Marker after) {
  const TaskId id = task_count();
  expect_tasks(id);
  if (std::holds_alternative<Compute>(work)) close_tasks();
  for (TaskId& earlier : after) earlier = id - earlier;
  open_.push_back({activity, std::string(subject), std::move(after), work});
  return id;
}

void ProgramWriter::close_tasks() {
  for (Task& task : open_) program_.tasks.push_back(std::move(task));
  open_.clear();
}

void ProgramWriter::compute(Activity activity, std::string_view subject, Duration time, Duration host_time) {
  host_time_ += host_time;
  if (time == Duration()) return;
  if (!can_fuse_ || !awaited_.empty() || open_.front().activity != activity || open_.front().subject != subject) {
    last_compute_ = add(activity, subject, Compute{}, std::exchange(awaited_, {}));
    can_fuse_ = true;
  }
  Task& task = open_.front();
  std::get<Compute>(task.work).duration += time;
  task.host_time += std::exchange(host_time_, {});
  task.memory.append(memory_);
  memory_ = {};
}

TaskId ProgramWriter::issue(Activity activity, std::string_view subject, Task::Work work, Marker after,
                            Duration host_time) {
  const TaskId id = add(activity, subject, work, std::move(after));
  open_.back().host_time = host_time;
  return id;
}

ProgramWriter::Marker ProgramWriter::here() {
  can_fuse_ = false;
  // A task of no length gathers the waits, so that markers stay short however many there are.
  if (awaited_.size() > 1) last_compute_ = add(Activity::other, "wait", Compute{}, std::exchange(awaited_, {}));
  Marker marker = awaited_;
  if (last_compute_) marker.push_back(*last_compute_);
  return marker;
}

SplitId ProgramWriter::split_like(std::vector<Count> sizes) {
  if (sizes.size() < 2) return one_tensor;
  if (program_.splits.empty() || program_.splits.back() != sizes) program_.splits.push_back(std::move(sizes));
  return length(program_.splits) - 1;
}

void ProgramWriter::keep(Category category, Bytes size, SplitId split) {
  if (size <= Bytes()) return;
  program_.resident[category] += size;
  program_.allocations.add({{next_id_++, size, category, PoolStream::compute, split}, MemoryEvent::Kind::keep},
                           task_count());
}

Allocation ProgramWriter::allocate(Category category, Bytes size, PoolStream stream, SplitId split) {
  const Allocation allocation{next_id_++, allocation_factor_ == 1 ? size : size.scaled(allocation_factor_), category,
                              stream, split};
  if (allocation.exists()) {
    memory_.allocate(category, allocation.size);
    program_.allocations.add({allocation, MemoryEvent::Kind::allocate}, task_count());
  }
  return allocation;
}

void ProgramWriter::release(const Allocation& allocation, MemoryEvent::Kind kind) {
  if (!allocation.exists()) return;
  memory_.free(allocation.category, allocation.size);
  program_.allocations.add({allocation, kind}, task_count());
}

void ProgramWriter::repeat(const SegmentMemory& memory, const AllocationLog::SharedEvents& events,
                           AllocationId first_id) {
  if (memory.first_event == memory.end_event) return;
  memory_.append(memory.sum);
  program_.allocations.add(events, memory.first_event, memory.end_event, first_id, task_count());
}

Program ProgramWriter::finish() && {
  add(Activity::other, "end of step", Compute{}, std::move(awaited_));
  open_.back().memory = memory_;
  close_tasks();
  return std::move(program_);
}

}  // namespace steptime::sim
