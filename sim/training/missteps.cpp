#include "sim/training/missteps.hpp"

#include <algorithm>
#include <span>

#include <fmt/format.h>

namespace steptime {
namespace {

void swap_with_next(const Misstep& misstep, std::span<Task* const> calls) {
  Task& task = *calls.front();
  const auto next =
      std::find_if(calls.begin() + 1, calls.end(), [&](const Task* later) { return later->stream() == task.stream(); });
  if (next == calls.end())
    throw InputError(misstep.origin + "that is the last collective of its group, so there is none to swap it with");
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

void apply_missteps(const std::vector<Misstep>& missteps, Program& program) {
  if (missteps.empty()) return;
  std::vector<Task*> calls;
  for (Task& task : program.tasks) {
    if (task.call()) calls.push_back(&task);
  }
  for (const Misstep& misstep : missteps) {
    if (misstep.kind == Misstep::Kind::leave) return program.tasks.clear();
    if (misstep.index >= length(calls)) {
      throw InputError(
          misstep.origin +
          (calls.empty() ? "this rank issues no collectives"
                         : fmt::format("expected at most {}, this rank's last collective; --collectives lists rank 0's",
                                       calls.size() - 1)));
    }
    Task& task = *calls[misstep.index];
    if (!task.call()) throw InputError(misstep.origin + "another fault skips that collective");
    if (misstep.kind == Misstep::Kind::skip) task.work = Compute{};
    if (misstep.kind == Misstep::Kind::resize) resize_call(task, misstep.size);
    if (misstep.kind == Misstep::Kind::swap) swap_with_next(misstep, std::span(calls).subspan(misstep.index));
  }
}

}  // namespace steptime
