#include "sim/engine/engine.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/unit_text.hpp"
#include "sim/network/event_queue.hpp"

namespace steptime {
namespace {

constexpr Count most_simulated_tasks = 50'000'000;

class Engine {
 public:
  Engine(const Job& job, NetworkModel& network) : job_(job), network_(network), timeline_{network.classes()} {
    const std::size_t stream_count = stream_of(length(job.communicators));
    for (const Program& program : job.programs) {
      auto& streams = tasks_by_stream_.emplace_back(stream_count);
      for (TaskId task = 0; task < length(program.tasks); ++task) streams[program.tasks[task].stream()].push_back(task);
    }
    for (const Rank rank : timeline_.ranks.representatives) {
      runners_.push_back({job.program_of_rank[rank], std::vector<Stream>(stream_count)});
      unfinished_ += length(tasks_of(runners_.back()));
    }
    if (unfinished_ > most_simulated_tasks) {
      throw InputError(
          fmt::format("the ranks that differ have {} tasks between them, and the limit is {}; keep "
                      "collectives.folding on, or use fewer ranks or micro-batches",
                      grouped_count(unfinished_), grouped_count(most_simulated_tasks)));
    }
    for (const Runner& runner : runners_)
      timeline_.spans.emplace_back(tasks_of(runner).size(), Span{never, never, never});
  }

  Timeline run() {
    for (int runner = 0; runner < length(runners_); ++runner) start_ready_tasks(runner);
    std::vector<NetworkModel::Exit> exits;
    while (unfinished_ > 0) {
      exits.clear();
      now_ = network_.advance(computing_.next_time(), exits);
      ensure(now_ != never, "a job whose ranks issue the same collectives runs to its end");
      for (const auto& exit : exits) finish(exit.rank_class, stream_of(exit.communicator), exit.all_entered);
      while (computing_.next_time() == now_) finish(computing_.pop(), compute_stream, Duration());
    }
    timeline_.end = now_;
    return std::move(timeline_);
  }

 private:
  struct Stream {
    int position = 0;
    bool busy = false;
  };

  /// Stands for one class of ranks.
  struct Runner {
    int program;
    std::vector<Stream> streams;
  };

  const std::vector<Task>& tasks_of(const Runner& runner) const { return job_.programs[runner.program].tasks; }

  void start_ready_tasks(int index) {
    Runner& runner = runners_[index];
    std::vector<Span>& spans = timeline_.spans[index];
    for (int stream = 0; stream < length(runner.streams); ++stream) {
      const std::vector<TaskId>& queue = tasks_by_stream_[runner.program][stream];
      Stream& state = runner.streams[stream];
      if (state.busy || state.position == length(queue)) continue;
      const Task& task = tasks_of(runner)[queue[state.position]];
      if (std::ranges::any_of(task.after, [&](TaskId earlier) { return spans[earlier].end == never; })) continue;
      state.busy = true;
      spans[queue[state.position]].start = now_;
      if (task.collective) {
        network_.enter(index, *task.collective);
      } else {
        computing_.push(now_ + task.duration, index);
      }
    }
  }

  void finish(int index, int stream, Duration underway) {
    Runner& runner = runners_[index];
    Span& span = timeline_.spans[index][tasks_by_stream_[runner.program][stream][runner.streams[stream].position++]];
    span.underway = std::max(span.start, underway);
    span.end = now_;
    runner.streams[stream].busy = false;
    --unfinished_;
    start_ready_tasks(index);
  }

  const Job& job_;
  NetworkModel& network_;
  Timeline timeline_;
  /// By program, then by stream.
  std::vector<std::vector<std::vector<TaskId>>> tasks_by_stream_;
  std::vector<Runner> runners_;
  EventQueue<int> computing_;
  Count unfinished_ = 0;
  Duration now_;
};

}  // namespace

Timeline run_job(const Job& job, NetworkModel& network) { return Engine(job, network).run(); }

}  // namespace steptime
