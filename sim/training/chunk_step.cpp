#include "sim/training/chunk_step.hpp"

namespace steptime {

ChunkStep::ChunkStep(const StageContext& stage, const Chunk& chunk)
    : step_{stage, chunk.slice.graph, chunk.state},
      passes_(time_passes(chunk.tape, length(step_.graph.blocks), stage.times, stage.training.workload.fusion)),
      closed_by_tensor_(step_.graph.tensors.size()),
      closed_by_block_(step_.graph.blocks.size()) {
  const Policy& policy = stage.policy;
  bundles_ = make_bundles(step_.graph, passes_, policy, chunk.state.gradient_format);
  parameters_ = find_plugin(parameter_supplies(), "parameter supply", policy.framework.parameter_supply)(step_, passes_,
                                                                                                         bundles_);
  gradients_ = find_plugin(gradient_reductions(), "gradient reduction", policy.framework.gradient_reduction)(step_);
  for (auto bundle = bundles_.rbegin(); bundle != bundles_.rend(); ++bundle) {
    if (bundle->elements == 0) continue;
    if (policy.has_units()) {
      closed_by_block_[bundle->first_block].push_back(&*bundle);
    } else {
      closed_by_tensor_[bundle->tensors.back()] = &*bundle;
    }
  }
}

MemoryUse ChunkStep::resident_memory() const {
  MemoryUse memory;
  memory[Category::parameters] = step_.state.parameters;
  memory[Category::optimizer] = step_.state.optimizer;
  memory[Category::gathered] = parameters_->resident();
  if (step_.policy.framework.keeps_gradients) memory[Category::gradients] = step_.state.gradients;
  memory[Category::buffers] = step_.graph.float_buffers + step_.graph.integer_buffers + gradients_->resident();
  return memory;
}

void ChunkStep::run(const Pass& pass) {
  const int blocks = length(step_.graph.blocks);
  parameters_->begin_pass(pass);
  if (pass.direction == Direction::forward) {
    for (int block = 0; block < blocks; ++block) run_block(block, passes_.forward[block]);
  } else {
    gradients_->begin_backward(pass);
    for (int block = blocks - 1; block >= 0; --block) {
      run_block(block, passes_.backward[block]);
      for (const Bundle* unit : closed_by_block_[block]) gradients_->complete(*unit);
    }
  }
  parameters_->end_pass();
}

void ChunkStep::run_block(int block, const std::vector<Stretch>& stretches) {
  const std::string& name = step_.graph.blocks[block].name;
  ProgramWriter& writer = step_.writer;
  parameters_->enter_block(block);
  for (const Stretch& stretch : stretches) {
    if (!stretch.parameters.empty()) parameters_->use(stretch.parameters);
    writer.use_memory(stretch.memory);
    StepContext::Marker call_end;
    if (const GroupCall* call = stretch.collective) {
      call_end = step_.issue(call->axes == Axis::tensor ? Activity::tensor : Activity::context, name,
                             step_.group(call->axes), call->operation, call->size, writer.here());
    }
    writer.compute(stretch.activity, name, stretch.time, stretch.host_time);
    writer.wait(call_end);
    for (const TensorId tensor : stretch.gradients) {
      gradients_->produce(tensor, name);
      if (closed_by_tensor_[tensor] != nullptr) gradients_->complete(*closed_by_tensor_[tensor]);
    }
  }
  parameters_->leave_block(block);
}

void ChunkStep::end_step() {
  parameters_->after_update();
  gradients_->end_step();
}

}  // namespace steptime
