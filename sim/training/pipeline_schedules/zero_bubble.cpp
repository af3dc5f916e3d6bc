// ZB1P (Qi and others, arXiv 2401.10241), interleaved as in PyTorch's ScheduleInterleavedZeroBubble.
//
// It is 1F1B with backward split in two. Stage s puts each weight gradient off until s more input gradients are done,
// so that weight gradients fill the stage's wait at the end. For p stages, a chunk's forward F, its whole backward B
// and the weight half W, the bubble is (p - 1) (F + B - 2W).

#include <utility>

#include <fmt/format.h>

#include "core/errors.hpp"
#include "sim/training/pipeline_schedule.hpp"

namespace steptime::sim {

PipelineSchedule make_zero_bubble(const PipelineShape& shape) {
  const auto has_equal_rounds = [&](int count) { return count % std::max(1, count / shape.stages) == 0; };
  if (shape.virtual_stages > 1 && !has_equal_rounds(shape.micro_batches)) {
    int below = shape.micro_batches;
    int above = shape.micro_batches;
    while (!has_equal_rounds(below)) --below;
    while (!has_equal_rounds(above)) ++above;
    throw InputError(fmt::format(
        "zero-bubble with virtual stages needs micro-batches that make equal rounds; the nearest to {} are {} and {}",
        shape.micro_batches, below, above));
  }

  PipelineSchedule schedule = alternate_passes({shape.stages, shape.virtual_stages, shape.micro_batches}, 1);
  for (int stage = 0; stage < shape.stages; ++stage) {
    std::vector<Action>& actions = schedule.actions[stage];
    std::vector<Action> weight_halves;
    int finished = 0;
    for (const Action& action : std::exchange(actions, {})) {
      actions.push_back(action);
      if (action.kind == Action::Kind::forward) continue;
      actions.back().kind = Action::Kind::backward_input;
      weight_halves.push_back({Action::Kind::backward_weight, action.chunk, action.micro_batch});
      if (length(weight_halves) > stage) actions.push_back(weight_halves[finished++]);
    }
    actions.insert(actions.end(), weight_halves.begin() + finished, weight_halves.end());
  }
  return schedule;
}

}  // namespace steptime::sim
