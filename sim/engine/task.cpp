#include "sim/engine/task.hpp"

namespace steptime::sim {

std::optional<Collective> Task::call() const {
  if (const auto* send = std::get_if<Send>(&work)) return Collective{send->communicator, Operation::send, send->size};
  if (const auto* receive = std::get_if<Receive>(&work))
    return Collective{receive->communicator, Operation::send, receive->size};
  if (const auto* collective = std::get_if<Collective>(&work)) return *collective;
  return std::nullopt;
}

Duration Task::duration() const {
  if (const auto* copy = std::get_if<HostCopy>(&work)) return copy->duration;
  return computes() ? std::get<Compute>(work).duration : Duration();
}

StreamId Task::stream() const {
  if (const auto* copy = std::get_if<HostCopy>(&work)) return stream_of(copy->direction);
  return computes() ? compute_stream : stream_of(call().value().communicator);
}

TaskList::TaskList(std::vector<Task> tasks) {
  for (Task& task : tasks) push_back(std::move(task));
}

void TaskList::push_back(Task&& task) {
  if (!kinds_.empty() && distinct_[successors_[kinds_.back()]] == task)
    return kinds_.push_back(successors_[kinds_.back()]);
  const int kind = kind_of(task);
  if (!kinds_.empty()) successors_[kinds_.back()] = kind;
  kinds_.push_back(kind);
}

int TaskList::kind_of(Task& task) {
  std::uint64_t hash = hash_of(std::hash<std::string>()(task.subject), task.activity, task.duration().count(),
                               task.call().value_or(Collective()).size.count(), task.memory.net.count());
  for (const int back : task.waits_back) hash = hash_of(hash + back);
  for (auto [entry, end] = kinds_by_hash_.equal_range(hash); entry != end; ++entry) {
    if (distinct_[entry->second] == task) return entry->second;
  }
  kinds_by_hash_.emplace(hash, length(distinct_));
  successors_.push_back(length(distinct_));
  distinct_.push_back(std::move(task));
  return successors_.back();
}

std::vector<int> TaskList::counts() const {
  std::vector<int> counts(distinct_.size());
  for (const int kind : kinds_) ++counts[kind];
  return counts;
}

}  // namespace steptime::sim
