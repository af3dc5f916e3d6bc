// A pipeline schedule as data: the stage of each chunk of the model, and the order in which each stage runs its passes.
//
// Each schedule is a file pipeline_schedules/NAME.cpp that defines make_NAME, and `parallel.schedule` names one. A
// schedule says nothing of sends, receives, reductions or memory, which all follow from its actions.
#pragma once

#include <span>
#include <vector>

#include "core/plugin.hpp"
#include "core/units.hpp"

namespace steptime::sim {

struct PipelineShape {
  int stages = 1;
  /// The model has `stages` times this many chunks.
  int virtual_stages = 1;
  int micro_batches = 1;
  /// The job asks for forward and backward passes in pairs, which a schedule may or may not be able to give.
  bool pairs_passes = false;
};

/// One pass of one micro-batch through one chunk.
struct Action {
  /// A micro-batch takes either one `backward`, or a `backward_input` and later a `backward_weight`.
  enum class Kind { forward, backward, backward_input, backward_weight };

  Kind kind = Kind::forward;
  /// Chunks are numbered through the whole model, from the embedding to the head.
  int chunk = 0;
  int micro_batch = 0;
  /// The stage runs this action and its next one as a pair: both inputs arrive before either pass begins.
  bool pairs_with_next = false;

  bool finishes_micro_batch() const { return kind == Kind::backward || kind == Kind::backward_weight; }
  bool operator==(const Action&) const = default;
};

/// Returns the action at `index`, with the next one if the two are a pair.
inline std::span<const Action> actions_at(std::span<const Action> actions, std::size_t index) {
  return actions.subspan(index, actions[index].pairs_with_next && index + 1 < actions.size() ? 2 : 1);
}

struct PipelineSchedule {
  std::vector<int> stage_of_chunk;
  /// Each stage's actions, in the order in which it runs them.
  std::vector<std::vector<Action>> actions;

  /// Whether any backward pass is split into its two halves.
  bool splits_backward() const;
};

/// A maker throws InputError for a shape that its schedule cannot take.
using ScheduleMaker = PipelineSchedule(const PipelineShape&);
Plugins<ScheduleMaker> pipeline_schedules();
/// Returns the fewest chunks per stage that a schedule takes.
int min_virtual_stages(ScheduleMaker* schedule);

/// Returns the schedule in which each stage alternates forward and backward, once it is far enough ahead. The chunks
/// are dealt to the stages in turn, and the micro-batches go through a stage's v chunks in rounds of g, which is the
/// count of stages where that divides them. A stage runs (v - 1) g forward passes ahead, and `lead` more for each later
/// stage. To pair its passes it runs one more ahead, so that the two of a pair do not depend on each other.
PipelineSchedule alternate_passes(const PipelineShape& shape, int lead);

/// How a schedule performs with free transfers and equal chunks, if each half of backward is as long as forward.
struct IdealPipeline {
  /// The share of the step for which the mean stage stands idle.
  double bubble = 0;
  /// For each chunk, the max number of micro-batches whose activations it holds at once.
  std::vector<int> in_flight;
};

/// Plays a schedule. Throws InternalError, which names the action at fault, unless each action comes exactly once, on
/// its chunk's stage and after its inputs, and two stages agree on the order of the messages between them.
IdealPipeline check_schedule(const PipelineSchedule& schedule, const PipelineShape& shape);

}  // namespace steptime::sim
