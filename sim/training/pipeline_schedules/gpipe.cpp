// GPipe (Huang and others, arXiv 1811.06965): all the forward passes, and then all the backward passes.
//
// The bubble is that of 1F1B, p - 1 micro-batches for p stages, but every stage holds the activations of them all.

#include "core/errors.hpp"
#include "sim/training/pipeline_schedule.hpp"

namespace steptime::sim {

PipelineSchedule make_gpipe(const PipelineShape& shape) {
  if (shape.virtual_stages != 1) throw InputError("gpipe has one chunk per stage, so virtual_stages must be 1");
  PipelineSchedule schedule;
  for (int stage = 0; stage < shape.stages; ++stage) {
    schedule.stage_of_chunk.push_back(stage);
    std::vector<Action>& actions = schedule.actions.emplace_back();
    for (const Action::Kind kind : {Action::Kind::forward, Action::Kind::backward}) {
      for (int index = 0; index < shape.micro_batches; ++index) actions.push_back({kind, stage, index});
    }
  }
  return schedule;
}

}  // namespace steptime::sim
