#include "sim/training/pipeline_schedule.hpp"

#include <algorithm>
#include <map>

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
    const Action& action = schedule_.actions[stage][state.next];
    if (!is_chunk(action.chunk) || schedule_.stage_of_chunk[action.chunk] != stage || action.micro_batch < 0 ||
        action.micro_batch >= shape_.micro_batches)
      reject_schedule(fmt::format("stage {} has the {}, which is not its own", stage, describe(action)));

    Ends& own = ends_of(action.chunk, action.micro_batch);
    const bool is_forward = action.kind == Kind::forward;
    const bool is_weight_half = action.kind == Kind::backward_weight;
    Count& end = is_forward ? own.forward : is_weight_half ? own.weight_gradient : own.input_gradient;
    if (end > 0) reject_schedule(fmt::format("the {} comes twice", describe(action)));
    if (!is_forward && (is_weight_half ? own.input_gradient : own.forward) == 0)
      reject_schedule(fmt::format("the {} comes before the pass that it follows", describe(action)));
    if (!is_weight_half && !receive(action, state)) return false;

    end = state.clock += action.kind == Kind::backward ? 2 : 1;
    if (action.finishes_micro_batch()) own.weight_gradient = end;
    held_[action.chunk] += is_forward ? 1 : action.finishes_micro_batch() ? -1 : 0;
    result_.in_flight[action.chunk] = std::max(result_.in_flight[action.chunk], held_[action.chunk]);
    if (const int next = action.chunk + (is_forward ? 1 : -1); !is_weight_half && is_chunk(next))
      messages_between(action.chunk, next).sent.push_back(&own);
    ++state.next;
    return true;
  }

  Messages& messages_between(int from_chunk, int to_chunk) {
    return messages_[{schedule_.stage_of_chunk[from_chunk], schedule_.stage_of_chunk[to_chunk], to_chunk < from_chunk}];
  }

  /// Waits for the neighbouring chunk's result. Returns false if that has not been sent yet.
  bool receive(const Action& action, Stage& state) {
    const bool is_forward = action.kind == Kind::forward;
    const int source = action.chunk + (is_forward ? -1 : 1);
    if (!is_chunk(source)) return true;
    const Ends& input = ends_of(source, action.micro_batch);
    const Count arrival = is_forward ? input.forward : input.input_gradient;
    if (arrival == 0) return false;
    Messages& messages = messages_between(source, action.chunk);
    if (schedule_.stage_of_chunk[source] != schedule_.stage_of_chunk[action.chunk] &&
        messages.sent[messages.received++] != &input)
      reject_schedule(fmt::format("the {} would receive a message that was sent for another pass", describe(action)));
    state.clock = std::max(state.clock, arrival);
    return true;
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

IdealPipeline check_schedule(const PipelineSchedule& schedule, const PipelineShape& shape) {
  if (length(schedule.actions) != shape.stages) reject_schedule("each stage needs one list of actions");
  bool is_even = length(schedule.stage_of_chunk) == shape.stages * shape.virtual_stages;
  for (int stage = 0; stage < shape.stages; ++stage)
    is_even = is_even && std::ranges::count(schedule.stage_of_chunk, stage) == shape.virtual_stages;
  if (!is_even) reject_schedule("each stage needs `virtual_stages` chunks");
  return SchedulePlayer(schedule, shape).play();
}

}  // namespace steptime::sim
