#include "sim/training/pipeline_schedule.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include <fmt/format.h>

namespace steptime::sim {
namespace {

using Kind = Action::Kind;

[[noreturn]] void reject_schedule(const std::string& fault) {
  throw InternalError("internal error: in the pipeline schedule, " + fault);
}

std::string describe(const Action& action) {
  constexpr auto kinds = vocabulary<Kind>("action", "forward", "backward", "backward_input", "backward_weight");
  return fmt::format("{} of micro-batch {} on chunk {}", kinds.name(action.kind), action.micro_batch, action.chunk);
}

class SchedulePlayer {
 public:
  SchedulePlayer(const PipelineSchedule& schedule, const PipelineShape& shape)
      : schedule_(schedule),
        shape_(shape),
        chunks_(length(schedule.stage_of_chunk)),
        ends_(Count{chunks_} * shape.micro_batches),
        stages_(shape.stages),
        held_(chunks_),
        result_{.in_flight = held_} {}

  IdealPipeline play() {
    for (bool has_moved = true; has_moved;) {
      has_moved = false;
      for (int stage = 0; stage < shape_.stages; ++stage) {
        while (play_next(stage)) has_moved = true;
      }
    }
    check_complete();
    const Count step = std::ranges::max(stages_, {}, &Stage::clock).clock;
    result_.bubble = 1 - 3.0 * shape_.micro_batches * shape_.virtual_stages / real(step);
    return result_;
  }

 private:
  /// When each pass of one micro-batch through one chunk ended, or zero if it has not run.
  struct Ends {
    Count forward = 0;
    Count input_gradient = 0;
    Count weight_gradient = 0;
  };

  struct Stage {
    int next = 0;
    Count clock = 0;
  };

  /// The messages that go one way between two stages. They meet in the order in which each side issues them.
  struct Messages {
    std::vector<const Ends*> sent;
    int received = 0;
  };

  Ends& ends_of(int chunk, int micro_batch) { return ends_[Count{chunk} * shape_.micro_batches + micro_batch]; }
  bool is_chunk(int chunk) const { return chunk >= 0 && chunk < chunks_; }

  /// Returns false if the stage has ended, or must wait.
  bool play_next(int stage) {
    Stage& state = stages_[stage];
    if (state.next == length(schedule_.actions[stage])) return false;
    const std::span<const Action> together = actions_at(schedule_.actions[stage], state.next);
    for (const Action& action : together) check_turn(action, stage);
    if (!std::ranges::all_of(together, [&](const Action& action) { return arrival_of(action).has_value(); }))
      return false;
    for (const Action& action : together) receive(action, state);
    for (const Action& action : together) state.clock += action.kind == Kind::backward ? 2 : 1;
    for (const Action& action : together) finish(action, state.clock);
    state.next += static_cast<int>(together.size());
    return true;
  }

  Count& end_of(const Action& action) {
    Ends& own = ends_of(action.chunk, action.micro_batch);
    if (action.kind == Kind::forward) return own.forward;
    return action.kind == Kind::backward_weight ? own.weight_gradient : own.input_gradient;
  }

  void check_turn(const Action& action, int stage) {
    if (!is_chunk(action.chunk) || schedule_.stage_of_chunk[action.chunk] != stage || action.micro_batch < 0 ||
        action.micro_batch >= shape_.micro_batches)
      reject_schedule(fmt::format("stage {} has the {}, which is not its own", stage, describe(action)));
    if (end_of(action) > 0) reject_schedule(fmt::format("the {} comes twice", describe(action)));
    const Ends& own = ends_of(action.chunk, action.micro_batch);
    if (action.kind != Kind::forward && (action.kind == Kind::backward_weight ? own.input_gradient : own.forward) == 0)
      reject_schedule(fmt::format("the {} comes before the pass that it follows", describe(action)));
  }

  /// Returns the neighbouring chunk that feeds an action (`side` is -1) or that it feeds (1), if there is one.
  std::optional<int> neighbour(const Action& action, int side) const {
    const int chunk = action.chunk + (action.kind == Kind::forward ? side : -side);
    return action.kind != Kind::backward_weight && is_chunk(chunk) ? std::optional(chunk) : std::nullopt;
  }

  /// Returns when an action's input was ready, or nothing if it has not been sent yet.
  std::optional<Count> arrival_of(const Action& action) {
    const std::optional<int> source = neighbour(action, -1);
    if (!source) return 0;
    const Count end = end_of({action.kind, *source, action.micro_batch});
    return end > 0 ? std::optional(end) : std::nullopt;
  }

  void finish(const Action& action, Count end) {
    Ends& own = ends_of(action.chunk, action.micro_batch);
    end_of(action) = end;
    if (action.finishes_micro_batch()) own.weight_gradient = end;
    held_[action.chunk] += action.kind == Kind::forward ? 1 : action.finishes_micro_batch() ? -1 : 0;
    result_.in_flight[action.chunk] = std::max(result_.in_flight[action.chunk], held_[action.chunk]);
    if (const std::optional<int> next = neighbour(action, 1))
      messages_between(action.chunk, *next).sent.push_back(&own);
  }

  Messages& messages_between(int from_chunk, int to_chunk) {
    return messages_[{schedule_.stage_of_chunk[from_chunk], schedule_.stage_of_chunk[to_chunk], to_chunk < from_chunk}];
  }

  void receive(const Action& action, Stage& state) {
    const std::optional<int> source = neighbour(action, -1);
    if (!source) return;
    Messages& messages = messages_between(*source, action.chunk);
    if (schedule_.stage_of_chunk[*source] != schedule_.stage_of_chunk[action.chunk] &&
        messages.sent[messages.received++] != &ends_of(*source, action.micro_batch))
      reject_schedule(fmt::format("the {} would receive a message that was sent for another pass", describe(action)));
    state.clock = std::max(state.clock, arrival_of(action).value());
  }

  void check_complete() {
    for (int stage = 0; stage < shape_.stages; ++stage) {
      if (const std::vector<Action>& actions = schedule_.actions[stage]; stages_[stage].next < length(actions))
        reject_schedule(
            fmt::format("stage {} waits for ever at the {}", stage, describe(actions[stages_[stage].next])));
    }
    for (int chunk = 0; chunk < chunks_; ++chunk) {
      for (int micro_batch = 0; micro_batch < shape_.micro_batches; ++micro_batch) {
        if (ends_of(chunk, micro_batch).weight_gradient == 0)
          reject_schedule(fmt::format("micro-batch {} never finishes on chunk {}", micro_batch, chunk));
      }
    }
  }

  const PipelineSchedule& schedule_;
  const PipelineShape& shape_;
  int chunks_;
  std::vector<Ends> ends_;
  std::vector<Stage> stages_;
  /// Messages by sending stage, receiving stage, and whether they carry gradients.
  std::map<std::tuple<int, int, bool>, Messages> messages_;
  /// The micro-batches whose activations each chunk holds.
  std::vector<int> held_;
  IdealPipeline result_;
};

}  // namespace

bool PipelineSchedule::splits_backward() const {
  return std::ranges::any_of(actions, [](const std::vector<Action>& own) {
    return std::ranges::count(own, Kind::backward_input, &Action::kind) > 0;
  });
}

int min_virtual_stages(ScheduleMaker* schedule) {
  constexpr int max_tried = 8;
  for (int chunks = 1; chunks <= max_tried; ++chunks) {
    try {
      schedule({.stages = 2, .virtual_stages = chunks, .micro_batches = 4 * chunks});
      return chunks;
    } catch (const InputError&) {
      continue;
    }
  }
  return 1;
}

PipelineSchedule alternate_passes(const PipelineShape& shape, int lead) {
  const int stages = shape.stages;
  const int own_chunks = shape.virtual_stages;
  const Count micro_batches = shape.micro_batches;
  const Count rounds = std::max<Count>(1, micro_batches / stages);
  // Every stage takes its own chunks in this order in forward, and in the mirrored order in backward.
  std::vector<std::pair<int, int>> passes;
  for (Count round = 0; round < rounds; ++round) {
    for (int own = 0; own < own_chunks; ++own) {
      for (Count index = micro_batches * round / rounds; index < micro_batches * (round + 1) / rounds; ++index)
        passes.emplace_back(own, static_cast<int>(index));
    }
  }

  PipelineSchedule schedule;
  for (int chunk = 0; chunk < stages * own_chunks; ++chunk) schedule.stage_of_chunk.push_back(chunk % stages);
  for (int stage = 0; stage < stages; ++stage) {
    const Count warmup = Count{lead} * (stages - stage - 1) + (own_chunks - 1) * divide_up(micro_batches, rounds) +
                         (shape.pairs_passes ? 1 : 0);
    std::vector<Action>& actions = schedule.actions.emplace_back();
    actions.reserve(2 * passes.size());
    for (Count started = 0, finished = 0; finished < std::ssize(passes); ++finished) {
      for (; started < std::min<Count>(std::ssize(passes), finished + warmup + 1); ++started)
        actions.push_back({Kind::forward, passes[started].first * stages + stage, passes[started].second});
      actions.back().pairs_with_next = shape.pairs_passes && started == finished + warmup + 1;
      const auto [own, micro_batch] = passes[finished];
      actions.push_back({Kind::backward, (own_chunks - 1 - own) * stages + stage, micro_batch});
    }
  }
  return schedule;
}

IdealPipeline check_schedule(const PipelineSchedule& schedule, const PipelineShape& shape) {
  if (length(schedule.actions) != shape.stages) reject_schedule("each stage needs one list of actions");
  bool is_even = length(schedule.stage_of_chunk) == shape.stages * shape.virtual_stages;
  for (int stage = 0; stage < shape.stages; ++stage)
    is_even = is_even && std::ranges::count(schedule.stage_of_chunk, stage) == shape.virtual_stages;
  if (!is_even) reject_schedule("each stage needs `virtual_stages` chunks");
  return SchedulePlayer(schedule, shape).play();
}

}  // namespace steptime::sim
