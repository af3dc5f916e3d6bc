#include "sim/engine/engine.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/limits.hpp"
#include "core/unit_text.hpp"
#include "sim/engine/script.hpp"
#include "sim/network/event_queue.hpp"

namespace steptime {
namespace {

/// Adds up the time that compute would lose to the collectives that are running.
class LossMeter {
 public:
  /// In picoseconds times `whole_share`.
  WideCount read(Duration now) const { return total_ + WideCount{slowdown_} * (now - since_).count(); }

  void change(int slowdown, Duration now) {
    total_ = read(now);
    since_ = now;
    slowdown_ += slowdown;
  }

 private:
  WideCount total_ = 0;
  Duration since_;
  int slowdown_ = 0;
};

class Engine {
 public:
  Engine(const Job& job, const std::map<Collective, Plan>& plans, NetworkModel& network, const Noise& noise, int step)
      : network_(network), timeline_{network.classes()} {
    for (const Program& program : job.programs) scripts_.emplace_back(program, plans, job.feels_interference);
    for (const Rank rank : timeline_.ranks.representatives) {
      const Script& script = scripts_[job.program_of_rank[rank]];
      Runner& runner =
          runners_.emplace_back(Runner{&script, RankNoise(noise, step, rank, length(script.lanes().front()))});
      for (const std::vector<Script::Line>& lines : script.lanes()) runner.lanes.push_back({lines});
      unfinished_ += script.task_count();
    }
    if (unfinished_ > most_simulated_tasks) {
      throw InputError(
          fmt::format("the ranks that differ have {} tasks between them, and the limit is {}; keep "
                      "collectives.folding on, or use fewer ranks or micro-batches",
                      grouped_count(unfinished_), grouped_count(most_simulated_tasks)));
    }
    for (const Runner& runner : runners_)
      timeline_.spans.emplace_back(runner.script->task_count(), Span{never, never, never});
  }

  Timeline run() {
    for (int runner = 0; runner < length(runners_); ++runner) start_ready_tasks(runner);
    std::vector<NetworkModel::Exit> exits;
    while (unfinished_ > 0) {
      exits.clear();
      const Duration next = network_.advance(events_.next_time(), exits);
      if (next == never) break;
      now_ = next;
      for (const auto& [runner, communicator, all_entered] : exits)
        leave_collective(runner, runners_[runner].script->lane_of(communicator), all_entered);
      while (events_.next_time() == now_) apply(events_.pop());
    }
    timeline_.end = now_;
    timeline_.has_hung = unfinished_ > 0;
    return std::move(timeline_);
  }

 private:
  struct Lane {
    std::span<const Script::Line> unfinished;
    bool busy = false;
  };

  /// Stands for one class of ranks.
  struct Runner {
    const Script* script;
    RankNoise noise;
    std::vector<Lane> lanes;
    LossMeter meter;
    /// Its reading when the present compute task got under way.
    WideCount lost_before = 0;

    /// Among its compute tasks.
    int position() const { return length(script->lanes().front()) - length(lanes.front().unfinished); }
  };

  struct Event {
    enum Kind { issued, computed, caught_up } kind;
    int runner;
    int lane = 0;
  };

  const Script::Line& line_on(int runner, int lane) const { return runners_[runner].lanes[lane].unfinished.front(); }
  Span& span_on(int runner, int lane) { return timeline_.spans[runner][line_on(runner, lane).task]; }

  void start_ready_tasks(int index) {
    Runner& runner = runners_[index];
    std::vector<Span>& spans = timeline_.spans[index];
    for (int lane = 0; lane < length(runner.lanes); ++lane) {
      Lane& state = runner.lanes[lane];
      if (state.busy || state.unfinished.empty()) continue;
      const Script::Line& line = state.unfinished.front();
      if (std::ranges::any_of(runner.script->awaited(line),
                              [&](TaskId earlier) { return spans[earlier].end == never; }))
        continue;
      state.busy = true;
      spans[line.task].start = now_;
      const Duration issued =
          (line.host_since == Script::step_start ? runner.noise.late_start() : spans[line.host_since].end) +
          line.host_delay;
      const Duration ready = std::max({issued, now_, runner.noise.late_start()}) +
                             (lane == 0 ? runner.noise.pause_before(runner.position()) : Duration());
      if (ready > now_) {
        events_.push(ready, {Event::issued, index, lane});
      } else {
        begin(index, lane);
      }
    }
  }

  void begin(int index, int lane) {
    Runner& runner = runners_[index];
    const Script::Line& line = line_on(index, lane);
    if (line.collective != nullptr) {
      span_on(index, lane).start = now_;
      runner.meter.change(line.slowdown, now_);
      network_.enter(index, *line.collective);
    } else if (lane > 0) {
      span_on(index, lane).underway = now_;
      events_.push(now_ + line.duration, {Event::caught_up, index, lane});
    } else {
      span_on(index, lane).underway = now_;
      runner.lost_before = runner.meter.read(now_);
      events_.push(now_ + runner.noise.duration_of(runner.position(), line.duration), {Event::computed, index});
    }
  }

  void apply(const Event& event) {
    if (event.kind == Event::issued) return begin(event.runner, event.lane);
    const Runner& runner = runners_[event.runner];
    const WideCount lost = event.kind == Event::computed ? runner.meter.read(now_) - runner.lost_before : 0;
    if (lost < whole_share) return finish(event.runner, event.lane);
    events_.push(now_ + Duration(static_cast<Count>(lost / whole_share)), {Event::caught_up, event.runner});
  }

  void leave_collective(int index, int lane, Duration all_entered) {
    Span& span = span_on(index, lane);
    span.underway = std::max(span.start, all_entered);
    runners_[index].meter.change(-line_on(index, lane).slowdown, now_);
    finish(index, lane);
  }

  void finish(int index, int lane) {
    span_on(index, lane).end = now_;
    Lane& state = runners_[index].lanes[lane];
    state = {state.unfinished.subspan(1), false};
    --unfinished_;
    start_ready_tasks(index);
  }

  NetworkModel& network_;
  Timeline timeline_;
  std::vector<Script> scripts_;
  std::vector<Runner> runners_;
  EventQueue<Event> events_;
  Count unfinished_ = 0;
  Duration now_;
};

}  // namespace

Timeline run_job(const Job& job, const std::map<Collective, Plan>& plans, NetworkModel& network, const Noise& noise,
                 int step) {
  return Engine(job, plans, network, noise, step).run();
}

}  // namespace steptime
