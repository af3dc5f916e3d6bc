#include "sim/engine/engine.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/limits.hpp"
#include "core/unit_text.hpp"
#include "sim/engine/compiled_program.hpp"
#include "sim/network/event_queue.hpp"

namespace steptime::sim {
namespace {

/// Adds up the time that compute would lose to the collectives that are running.
class LossMeter {
 public:
  /// Returns the time lost up to `now`, in picoseconds times `whole_share`.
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
  Engine(const Job& job, const std::map<Collective, CollectivePlan>& plans, NetworkModel& network, const Noise& noise,
         int step)
      : network_(network), timeline_{network.classes()} {
    for (const Program& program : job.programs) programs_.emplace_back(program, plans, job.feels_interference);
    for (const Rank rank : timeline_.ranks.representatives) {
      const CompiledProgram& program = programs_[job.program_of_rank[rank]];
      RankClass& rank_class =
          classes_.emplace_back(RankClass{&program, RankNoise(noise, step, rank, length(program.lanes().front()))});
      for (const std::vector<CompiledProgram::Instruction>& instructions : program.lanes())
        rank_class.lanes.push_back({instructions});
      unfinished_ += program.task_count();
    }
    if (unfinished_ > max_simulated_tasks) {
      throw InputError(
          fmt::format("the ranks that differ have {} tasks between them, and the limit is {}; keep "
                      "collectives.folding on, or use fewer ranks or micro-batches",
                      grouped_count(unfinished_), grouped_count(max_simulated_tasks)));
    }
    for (const RankClass& rank_class : classes_)
      timeline_.spans.emplace_back(rank_class.program->task_count(), Span{never, never, never});
  }

  Timeline run() {
    for (int rank_class = 0; rank_class < length(classes_); ++rank_class) start_ready_tasks(rank_class);
    std::vector<NetworkModel::Exit> exits;
    while (unfinished_ > 0) {
      exits.clear();
      const Duration next = network_.advance(events_.next_time(), exits);
      if (next == never) break;
      now_ = next;
      for (const auto& [rank_class, communicator, all_entered] : exits)
        leave_collective(rank_class, classes_[rank_class].program->lane_of(communicator), all_entered);
      while (events_.next_time() == now_) apply(events_.pop());
    }
    timeline_.end = now_;
    timeline_.has_hung = unfinished_ > 0;
    return std::move(timeline_);
  }

 private:
  struct Lane {
    std::span<const CompiledProgram::Instruction> unfinished;
    bool busy = false;
  };

  /// The state of one class of ranks that behave alike.
  struct RankClass {
    const CompiledProgram* program;
    RankNoise noise;
    std::vector<Lane> lanes;
    LossMeter meter;
    /// The meter's reading when the current compute task got under way.
    WideCount lost_before = 0;

    /// Returns the index of the current task among the compute tasks.
    int position() const { return length(program->lanes().front()) - length(lanes.front().unfinished); }
  };

  struct Event {
    enum Kind { issued, computed, caught_up } kind;
    int rank_class;
    int lane = 0;
  };

  const CompiledProgram::Instruction& instruction_on(int rank_class, int lane) const {
    return classes_[rank_class].lanes[lane].unfinished.front();
  }
  Span& span_on(int rank_class, int lane) { return timeline_.spans[rank_class][instruction_on(rank_class, lane).task]; }

  void start_ready_tasks(int index) {
    RankClass& rank_class = classes_[index];
    std::vector<Span>& spans = timeline_.spans[index];
    for (int lane = 0; lane < length(rank_class.lanes); ++lane) {
      Lane& state = rank_class.lanes[lane];
      if (state.busy || state.unfinished.empty()) continue;
      const CompiledProgram::Instruction& instruction = state.unfinished.front();
      if (std::ranges::any_of(rank_class.program->awaited(instruction),
                              [&](TaskId earlier) { return spans[earlier].end == never; }))
        continue;
      state.busy = true;
      spans[instruction.task].start = now_;
      const Duration issued =
          (instruction.host_since == CompiledProgram::step_start ? rank_class.noise.late_start()
                                                                 : spans[instruction.host_since].end) +
          instruction.host_delay;
      const Duration ready = std::max({issued, now_, rank_class.noise.late_start()}) +
                             (lane == 0 ? rank_class.noise.pause_before(rank_class.position()) : Duration());
      if (ready > now_) {
        events_.push(ready, {Event::issued, index, lane});
      } else {
        begin(index, lane);
      }
    }
  }

  void begin(int index, int lane) {
    RankClass& rank_class = classes_[index];
    const CompiledProgram::Instruction& instruction = instruction_on(index, lane);
    if (instruction.collective != nullptr) {
      span_on(index, lane).start = now_;
      rank_class.meter.change(instruction.slowdown, now_);
      network_.enter(index, *instruction.collective);
    } else if (lane > 0) {
      span_on(index, lane).underway = now_;
      events_.push(now_ + instruction.duration, {Event::caught_up, index, lane});
    } else {
      span_on(index, lane).underway = now_;
      rank_class.lost_before = rank_class.meter.read(now_);
      events_.push(now_ + rank_class.noise.duration_of(rank_class.position(), instruction.duration),
                   {Event::computed, index});
    }
  }

  void apply(const Event& event) {
    if (event.kind == Event::issued) return begin(event.rank_class, event.lane);
    const RankClass& rank_class = classes_[event.rank_class];
    const WideCount lost = event.kind == Event::computed ? rank_class.meter.read(now_) - rank_class.lost_before : 0;
    if (lost < whole_share) return finish(event.rank_class, event.lane);
    events_.push(now_ + Duration(static_cast<Count>(lost / whole_share)), {Event::caught_up, event.rank_class});
  }

  void leave_collective(int index, int lane, Duration all_entered) {
    Span& span = span_on(index, lane);
    span.underway = std::max(span.start, all_entered);
    classes_[index].meter.change(-instruction_on(index, lane).slowdown, now_);
    finish(index, lane);
  }

  void finish(int index, int lane) {
    span_on(index, lane).end = now_;
    Lane& state = classes_[index].lanes[lane];
    state = {state.unfinished.subspan(1), false};
    --unfinished_;
    start_ready_tasks(index);
  }

  NetworkModel& network_;
  Timeline timeline_;
  std::vector<CompiledProgram> programs_;
  std::vector<RankClass> classes_;
  EventQueue<Event> events_;
  Count unfinished_ = 0;
  Duration now_;
};

}  // namespace

Timeline run_job(const Job& job, const std::map<Collective, CollectivePlan>& plans, NetworkModel& network,
                 const Noise& noise, int step) {
  return Engine(job, plans, network, noise, step).run();
}

}  // namespace steptime::sim
