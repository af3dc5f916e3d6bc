#include "report/trace.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace steptime::report {
namespace {

constexpr int max_processes = 64;

/// Truncates to whole nanoseconds, as Perfetto stores them, so that rounding cannot make neighbouring slices overlap.
Count in_nanoseconds(Duration time) { return time.count() / nanoseconds(1).count(); }

class TraceWriter {
 public:
  explicit TraceWriter(const sim::Prediction& prediction) : job_(prediction.job), simulation_(prediction.simulation) {}

  std::string write() && {
    for (int index = 0; index < std::min(max_processes, simulation_.timeline.ranks.count()); ++index) add_class(index);
    return std::string(trace_opening) + events_ + "\n]}\n";
  }

 private:
  void add(Json event, int stream) {
    event["pid"] = process_;
    event["tid"] = Count{process_} * 16 + (std::ranges::find(streams_, stream) - streams_.begin()) + 1;
    events_ += (events_.empty() ? "" : ",\n") + compact_text(event);
  }

  void add_name(std::string_view what, std::string_view name, int stream) {
    add({{"ph", "M"}, {"name", what}, {"args", {{"name", name}}}}, stream);
  }

  void add_slice(const sim::Task& task, std::string_view name, Duration start, Duration end, const Json& arguments) {
    end = std::min(end, simulation_.timeline.end);
    if (start >= end) return;
    add({{"ph", "X"},
         {"name", name},
         {"cat", sim::activities.name(task.activity)},
         {"ts", real(in_nanoseconds(start)) / 1e3},
         {"dur", real(in_nanoseconds(end) - in_nanoseconds(start)) / 1e3},
         {"args", arguments}},
        task.stream());
  }

  void add_collective(const sim::Task& task, const sim::Span& span) {
    const sim::Collective collective = *task.call();
    const sim::CollectivePlan& plan = simulation_.plans.at(collective);
    add_slice(task, "waiting for other ranks", span.start, span.underway, Json::object());
    add_slice(task, fmt::format("{} {}", operation_name(task.call()->operation), task.subject), span.underway, span.end,
              {{"bytes", collective.size.count()},
               {"ranks", job_.communicators[collective.communicator].size()},
               {"algorithm", plan.method.algorithm->name},
               {"protocol", topologies::protocols.name(plan.encoding.protocol)}});
  }

  void add_class(int index) {
    const sim::Partition& ranks = simulation_.timeline.ranks;
    const Rank rank = ranks.representatives[index];
    const sim::Program& program = job_.programs[job_.program_of_rank[rank]];
    process_ = index + 1;
    streams_ = {sim::compute_stream};
    const int others = ranks.sizes[index] - 1;
    add_name("process_name",
             fmt::format("rank {}{}", rank, others > 0 ? fmt::format(" and {} alike", grouped_count(others)) : ""),
             sim::compute_stream);
    add_name("thread_name", "compute", sim::compute_stream);
    for (const int communicator : program.communicators()) {
      streams_.push_back(sim::stream_of(communicator));
      add_name("thread_name", job_.communicators[communicator].name(), sim::stream_of(communicator));
    }

    for (const sim::CopyDirection direction : {sim::CopyDirection::to_host, sim::CopyDirection::to_gpu}) {
      if (std::ranges::count(program.tasks, sim::stream_of(direction), &sim::Task::stream) == 0) continue;
      streams_.push_back(sim::stream_of(direction));
      add_name("thread_name", direction == sim::CopyDirection::to_host ? "copies to the host" : "copies to the GPU",
               sim::stream_of(direction));
    }

    sim::MemoryUse memory = program.resident;
    for (sim::TaskId id = 0; id < length(program.tasks); ++id) {
      const sim::Task& task = program.tasks[id];
      const sim::Span& span = simulation_.timeline.spans[index][id];
      if (span.start == sim::never) continue;
      if (task.call()) {
        add_collective(task, span);
        continue;
      }
      add_slice(task, "waiting for the host", span.start, span.underway, Json::object());
      add_slice(task, fmt::format("{} {}", sim::activities.name(task.activity), task.subject), span.underway, span.end,
                Json::object());
      if (!task.computes()) continue;
      add({{"ph", "C"},
           {"name", "memory"},
           {"ts", real(in_nanoseconds(span.start)) / 1e3},
           {"args", {{"allocated bytes", (memory + task.memory.peak).total().count()}}}},
          sim::compute_stream);
      memory = memory + task.memory.change;
    }
  }

  const sim::Job& job_;
  const sim::Simulation& simulation_;
  int process_ = 0;
  /// The streams that the current process's rank uses.
  std::vector<int> streams_;
  std::string events_;
};

}  // namespace

std::string trace_text(const sim::Prediction& prediction) { return TraceWriter(prediction).write(); }

}  // namespace steptime::report
