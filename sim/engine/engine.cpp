#include "sim/engine/engine.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "sim/network/event_queue.hpp"

namespace steptime::sim {

class Engine::StepRun {
 public:
  StepRun(const Engine& engine, int step, NetworkModel& network, Timeline& timeline, const Progress& progress)
      : network_(network), timeline_(timeline), progress_(progress) {
    timeline.ranks = network.classes();
    timeline.spans.resize(timeline.ranks.count());
    timeline.own_times.assign(timeline.ranks.count(), {});
    timeline.end = {};
    classes_.reserve(timeline.ranks.count());
    for (const Rank rank : timeline.ranks.representatives) {
      const CompiledProgram& program = engine.programs_[engine.job_.program_of_rank[rank]];
      std::vector<Span>& spans = timeline.spans[classes_.size()];
      spans.assign(program.task_count(), {never, never, never});
      RankClass& rank_class = classes_.emplace_back(
          RankClass{&program, RankNoise(engine.noise_, step, rank, length(program.lanes().front())), spans});
      for (const std::vector<Instruction>& instructions : program.lanes()) rank_class.lanes.push_back({instructions});
      rank_class.interferers.assign(program.interferers().begin(), program.interferers().end());
      unfinished_ += program.task_count();
    }
    next_report_ = tasks_ = unfinished_;
  }

  void run() {
    for (int index = 0; index < length(classes_); ++index)
      run_ahead(index, ~Lanes() >> (std::numeric_limits<Lanes>::digits - length(classes_[index].lanes)));
    take_exits();
    while (unfinished_ > 0) {
      const Duration next = network_.advance(computing_.next_time(), exits_);
      if (next == never) break;
      now_ = next;
      take_exits();
      while (computing_.next_time() == now_) {
        const int index = computing_.pop();
        run_ahead(index, end_compute(index));
        take_exits();
      }
    }
    timeline_.end = std::max(timeline_.end, now_);
    timeline_.has_hung = unfinished_ > 0;
  }

 private:
  using Instruction = CompiledProgram::Instruction;
  using Interferer = CompiledProgram::Interferer;
  using Lanes = CompiledProgram::Lanes;

  struct Lane {
    std::span<const Instruction> unfinished;
    Duration free_at;
    /// Whether the first unfinished task has begun.
    bool busy = false;
  };

  /// The state of one class of ranks that behave alike.
  struct RankClass {
    const CompiledProgram* program;
    RankNoise noise;
    std::span<Span> spans;
    std::vector<Lane> lanes;
    /// For each lane that has any, the interferers that may not have ended before the current compute task.
    std::vector<std::span<const Interferer>> interferers;
    /// When the current compute task would end without interference.
    Duration undisturbed_end;
    /// The last such end for which the clock was set.
    Duration alarm = never;
    bool is_undecided = false;

    /// Returns the index of the current task among the compute tasks.
    int position() const { return length(program->lanes().front()) - length(lanes.front().unfinished); }
  };

  /// Runs `lanes`, and those that they wake, until each has to wait.
  void run_ahead(int index, Lanes lanes) {
    while (lanes != 0) {
      const int lane = std::countr_zero(lanes);
      const Lane& state = classes_[index].lanes[lane];
      while (!state.busy && !state.unfinished.empty()) {
        const Duration start = start_of_next(classes_[index], state);
        if (start == never) break;
        lanes |= begin(index, lane, start);
      }
      lanes &= ~(Lanes{1} << lane);
    }
  }

  static Duration start_of_next(const RankClass& rank_class, const Lane& lane) {
    Duration start = lane.free_at;
    for (const TaskId earlier : rank_class.program->awaited(lane.unfinished.front()))
      start = std::max(start, rank_class.spans[earlier].end);
    return start;
  }

  /// Begins the lane's next task. If its end is known at once, returns the lanes that may then go on.
  Lanes begin(int index, int lane, Duration start) {
    RankClass& rank_class = classes_[index];
    const Instruction& instruction = rank_class.lanes[lane].unfinished.front();
    Span& span = rank_class.spans[instruction.task];
    const Duration late_start = rank_class.noise.late_start();
    const Duration issued =
        (instruction.host_since == CompiledProgram::step_start ? late_start
                                                               : rank_class.spans[instruction.host_since].end) +
        instruction.host_delay;
    const Duration ready = std::max(issued, std::max(start, late_start));
    rank_class.lanes[lane].busy = true;
    if (instruction.plan != nullptr) {
      span.start = ready;
      timeline_.end = std::max(timeline_.end, ready);
      network_.enter(index, *instruction.plan, ready, instruction.beside, exits_);
      return 0;
    }
    span.start = start;
    if (lane > 0) {
      span.underway = ready;
      return finish(rank_class, lane, ready + instruction.duration);
    }
    const int position = rank_class.position();
    span.underway = ready + rank_class.noise.pause_before(position);
    rank_class.undisturbed_end = span.underway + rank_class.noise.duration_of(position, instruction.duration);
    return end_compute(index);
  }

  /// Ends the compute task that is under way, if all that slows it is known. Returns the lanes that may then go on.
  Lanes end_compute(int index) {
    RankClass& rank_class = classes_[index];
    if (!rank_class.lanes.front().busy) return 0;
    const Span& span = rank_class.spans[rank_class.lanes.front().unfinished.front().task];
    const Duration end = rank_class.undisturbed_end;
    const int position = rank_class.position();
    WideCount lost = 0;
    for (std::span<const Interferer>& interferers : rank_class.interferers) {
      for (const Interferer& interferer : std::span(interferers)) {
        if (interferer.computed_before > position) break;
        const Span& other = rank_class.spans[interferer.task];
        if (other.end <= span.underway) {
          interferers = interferers.subspan(1);
          continue;
        }
        if (other.start >= end && (other.start != never || end <= now_)) break;
        if (other.end == never && end > now_) {
          if (!std::exchange(rank_class.is_undecided, true)) undecided_.push_back(index);
          return 0;
        }
        lost +=
            WideCount{interferer.slowdown} * (std::min(other.end, end) - std::max(other.start, span.underway)).count();
      }
    }
    const Duration slowed_end = lost == 0 ? end : end + Duration(static_cast<Count>(lost / whole_share));
    timeline_.own_times[index] += slowed_end - span.start;
    return finish(rank_class, 0, slowed_end);
  }

  Lanes finish(RankClass& rank_class, int lane, Duration end) {
    Lane& state = rank_class.lanes[lane];
    const Instruction& instruction = state.unfinished.front();
    rank_class.spans[instruction.task].end = end;
    timeline_.end = std::max(timeline_.end, end);
    state.unfinished = state.unfinished.subspan(1);
    state.free_at = end;
    state.busy = false;
    --unfinished_;
    return instruction.wakes | Lanes{1} << lane;
  }

  /// Follows the exits as far as they lead, and sets the clock for the compute that is still undecided then. The latest
  /// exits go first, which keeps a group's ranks in the processor's cache.
  void take_exits() {
    while (!exits_.empty()) {
      if (unfinished_ <= next_report_) report();
      const auto [index, communicator, all_entered, time] = exits_.back();
      exits_.pop_back();
      RankClass& rank_class = classes_[index];
      const int lane = rank_class.program->lane_of(communicator);
      Span& span = rank_class.spans[rank_class.lanes[lane].unfinished.front().task];
      span.underway = std::max(span.start, all_entered);
      const Lanes woken = finish(rank_class, lane, time);
      run_ahead(index, woken | end_compute(index));
    }
    for (const int index : undecided_) {
      RankClass& rank_class = classes_[index];
      rank_class.is_undecided = false;
      if (rank_class.lanes.front().busy &&
          std::exchange(rank_class.alarm, rank_class.undisturbed_end) != rank_class.undisturbed_end)
        computing_.push(rank_class.alarm, index);
    }
    undecided_.clear();
  }

  void report() {
    progress_(1 - real(unfinished_) / real(tasks_));
    next_report_ = unfinished_ - 1 - tasks_ / 100;
  }

  NetworkModel& network_;
  Timeline& timeline_;
  const Progress& progress_;
  std::vector<RankClass> classes_;
  std::vector<NetworkModel::Exit> exits_;
  /// The classes whose compute met a collective of unknown end, since the clock was last set.
  std::vector<int> undecided_;
  /// The classes whose compute task waits for the clock, at its undisturbed end.
  EventQueue<int> computing_;
  Count tasks_ = 0;
  Count unfinished_ = 0;
  /// The count of unfinished tasks at which progress is next reported.
  Count next_report_ = 0;
  Duration now_;
};

Engine::Engine(const Job& job, const std::map<Collective, CollectivePlan>& plans, const Noise& noise,
               const Workers& workers)
    : job_(job), noise_(noise), programs_(job.programs.size()) {
  workers.for_each(length(programs_), [&](int index) {
    programs_[index] = {job.programs[index], plans, job.feels_interference};
  });
}

void Engine::run(int step, NetworkModel& network, Timeline& timeline, const Progress& progress) const {
  StepRun(*this, step, network, timeline, progress).run();
}

}  // namespace steptime::sim
