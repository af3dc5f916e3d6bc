#include "sim/training/call_faults.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include <fmt/format.h>

namespace steptime::sim {
namespace {

void swap_with_next(const CallFault& call_fault, std::span<Task* const> calls) {
  Task& task = *calls.front();
  const auto next =
      std::find_if(calls.begin() + 1, calls.end(), [&](const Task* later) { return later->stream() == task.stream(); });
  if (next == calls.end())
    throw InputError(call_fault.origin + "that is the last collective of its group, so there is none to swap it with");
  std::swap(task.work, (*next)->work);
  std::swap(task.subject, (*next)->subject);
  std::swap(task.activity, (*next)->activity);
}

void resize_call(Task& task, Bytes size) {
  std::visit(
      [&](auto& work) {
        if constexpr (requires { work.size; }) work.size = size;
      },
      task.work);
}

}  // namespace

void apply_call_faults(const std::vector<CallFault>& call_faults, Program& program) {
  if (call_faults.empty()) return;
  std::vector<Task> tasks;
  for (const Task& task : std::exchange(program.tasks, {})) tasks.push_back(task);
  std::vector<Task*> calls;
  for (Task& task : tasks) {
    if (task.call()) calls.push_back(&task);
  }
  for (const CallFault& call_fault : call_faults) {
    if (call_fault.kind == CallFault::Kind::leave) return;
    if (call_fault.index >= length(calls)) {
      throw InputError(
          call_fault.origin +
          (calls.empty() ? "this rank issues no collectives"
                         : fmt::format("expected at most {}, this rank's last collective; --collectives lists rank 0's",
                                       calls.size() - 1)));
    }
    Task& task = *calls[call_fault.index];
    if (!task.call()) throw InputError(call_fault.origin + "another fault skips that collective");
    if (call_fault.kind == CallFault::Kind::skip) task.work = Compute{};
    if (call_fault.kind == CallFault::Kind::resize) resize_call(task, call_fault.size);
    if (call_fault.kind == CallFault::Kind::swap)
      swap_with_next(call_fault, std::span(calls).subspan(call_fault.index));
  }
  program.tasks = TaskList(std::move(tasks));
}

}  // namespace steptime::sim
