#include "sim/training/step_builder.hpp"

#include "sim/training/gradient_reduction.hpp"
#include "sim/training/parameter_supply.hpp"

namespace steptime {
namespace {

MemoryUse resident_memory(const Graph& graph, const Policy& policy, const ModelState& state, const Groups& groups) {
  MemoryUse memory;
  memory[Category::parameters] = state.parameters;
  memory[Category::optimizer] = state.optimizer;
  if (state.gradients_persist) memory[Category::gradients] = state.gradients;
  const bool has_buckets = policy.staged && policy.sharding < Sharding::gradients && !groups.communicators.empty();
  memory[Category::buffers] = graph.float_buffers + graph.integer_buffers + (has_buckets ? state.gradients : Bytes());
  return memory;
}

class StepBuilder {
 public:
  StepBuilder(StepContext& step, const Passes& passes)
      : step_(step),
        passes_(passes),
        by_unit_(step.policy.sharding == Sharding::parameters),
        bundles_(by_unit_ ? gather_units(step.graph, step.policy)
                          : gradient_buckets(step.graph, passes, step.policy, step.state.format)),
        parameters_(by_unit_ ? make_gathered_parameters(step, bundles_) : make_resident_parameters(step)),
        gradients_(step.policy.sharding >= Sharding::gradients ? make_sharded_gradients(step)
                                                               : make_whole_gradients(step)),
        closed_by_tensor_(step.graph.tensors.size()),
        closed_by_block_(step.graph.blocks.size()) {
    for (auto bundle = bundles_.rbegin(); bundle != bundles_.rend(); ++bundle) {
      if (by_unit_) {
        closed_by_block_[bundle->first_block].push_back(&*bundle);
      } else {
        closed_by_tensor_[bundle->tensors.back()] = &*bundle;
      }
    }
  }

  void build() {
    const Count micro_batches = step_.training.accumulation;
    for (Count index = 0; index < micro_batches; ++index) {
      const MicroBatch micro_batch{index == 0, index == micro_batches - 1};
      parameters_->begin_micro_batch(micro_batch);
      gradients_->begin_micro_batch(micro_batch);
      const int blocks = length(step_.graph.blocks);
      for (int block = 0; block < blocks; ++block) run(block, Direction::forward);
      for (int block = blocks - 1; block >= 0; --block) {
        run(block, Direction::backward);
        for (const Bundle* unit : closed_by_block_[block]) gradients_->complete(*unit);
      }
      gradients_->end_backward();
    }
    if (step_.training.clip_gradients) clip_gradients();
    if (step_.training.optimizer.updates()) update();
    parameters_->after_update();
    if (!step_.state.gradients_persist) step_.writer.free(Category::gradients, step_.state.gradients);
  }

 private:
  void run(int block, Direction direction) {
    const std::string& name = step_.graph.blocks[block].name;
    parameters_->enter_block(block, direction);
    for (const Stretch& stretch : (direction == Direction::forward ? passes_.forward : passes_.backward)[block]) {
      step_.writer.use_memory(stretch.memory);
      step_.writer.compute(stretch.activity, name, stretch.time);
      for (const TensorId tensor : stretch.gradients) {
        gradients_->produce(tensor, name);
        if (closed_by_tensor_[tensor] != nullptr) gradients_->complete(*closed_by_tensor_[tensor]);
      }
    }
    parameters_->leave_block(block, direction);
  }

  /// One pass for the norm, and two to scale. Shards sum their squares first, one number for each tensor.
  void clip_gradients() {
    const Bytes size = size_of(step_.state.format) * step_.state.owned;
    step_.writer.compute(Activity::optimizer, "gradient norm", step_.roofline.streaming_time(size));
    step_.writer.wait(step_.communicate(Activity::other, "gradient norm", step_.groups.shard, Operation::all_reduce,
                                        size_of(NumberFormat::fp32) * length(step_.graph.tensors),
                                        step_.writer.here()));
    step_.writer.compute(Activity::optimizer, "clipping", step_.roofline.streaming_time(size * 2));
  }

  void update() {
    const Optimizer& optimizer = step_.training.optimizer;
    const Bytes size = size_of(step_.training.master) * step_.state.owned;
    step_.writer.allocate(Category::temporaries, size * optimizer.temporaries);
    step_.writer.compute(Activity::optimizer, optimizer.name,
                         step_.roofline.streaming_time(size.scaled(optimizer.passes)));
    step_.writer.free(Category::temporaries, size * optimizer.temporaries);
  }

  StepContext& step_;
  const Passes& passes_;
  bool by_unit_;
  std::vector<Bundle> bundles_;
  std::unique_ptr<ParameterSupply> parameters_;
  std::unique_ptr<GradientReduction> gradients_;
  // A bucket is complete with its last tensor; a unit, once backward has left it.
  std::vector<const Bundle*> closed_by_tensor_;
  std::vector<std::vector<const Bundle*>> closed_by_block_;
};

}  // namespace

Program build_step(const Graph& graph, const Passes& passes, const Policy& policy, const Training& training,
                   const Groups& groups, const Roofline& roofline) {
  const ModelState state(graph, policy, training);
  StepContext step{
      graph, policy, training, state, groups, roofline, ProgramWriter(resident_memory(graph, policy, state, groups))};
  StepBuilder(step, passes).build();
  return std::move(step.writer).finish();
}

}  // namespace steptime
