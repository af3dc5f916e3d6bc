#include "sim/training/step_builder.hpp"

#include <map>
#include <numeric>

#include "sim/training/gradient_reduction.hpp"
#include "sim/training/parameter_supply.hpp"
#include "sim/training/update.hpp"

namespace steptime::sim {
namespace {

/// Writes one chunk's passes, with the framework's ParameterSupply and GradientReduction.
class ChunkWriter {
 public:
  /// Keeps a reference to `chunk`.
  ChunkWriter(const StageContext& stage, const Chunk& chunk, bool splits_backward)
      : step_{stage, chunk.slice.graph, chunk.state},
        splits_backward_(splits_backward),
        passes_(time_passes(chunk.tape, blocks(), stage.times, stage.training.workload.fusion)),
        buckets_(make_buckets(step_.graph, passes_, stage.parallel, chunk.state.gradient_format)),
        closed_by_tensor_(step_.graph.tensors.size()),
        closed_by_block_(blocks()) {
    const Framework& framework = stage.parallel.framework;
    parameters_ =
        find_plugin(parameter_supplies(), "parameter supply", framework.parameter_supply)(step_, passes_, buckets_);
    gradients_ = find_plugin(gradient_reductions(), "gradient reduction", framework.gradient_reduction)(step_);
    for (auto bucket = buckets_.rbegin(); bucket != buckets_.rend(); ++bucket) {
      if (bucket->elements == 0) continue;
      if (stage.parallel.has_units()) {
        closed_by_block_[bucket->first_block].push_back(&*bucket);
      } else {
        closed_by_tensor_[bucket->tensors.back()] = &*bucket;
      }
    }
  }

  /// The time of one micro-batch's useful FLOPs at the peak rate.
  Duration time_at_peak() const { return passes_.time_at_peak; }

  void begin_step() {
    ProgramWriter& writer = step_.writer;
    writer.keep(Category::parameters, step_.state.parameters);
    writer.keep(Category::optimizer, step_.state.optimizer);
    writer.keep(Category::gathered, parameters_->resident());
    if (step_.parallel.framework.keeps_gradients) writer.keep(Category::gradients, step_.state.gradients);
    for (const Bytes size : {step_.graph.float_buffers, step_.graph.integer_buffers, gradients_->resident()})
      writer.keep(Category::buffers, size);
    first_id_ = writer.reserve_ids(passes_.buffers * step_.training.accumulation);
    parameters_->begin_step();
  }

  void write(const Action& action) {
    micro_batch_ = action.micro_batch;
    if (action.kind == Action::Kind::forward) return write_forward();
    if (action.kind != Action::Kind::backward_weight) write_backward();
    if (splits_backward_ && action.finishes_micro_batch()) write_weight_half();
  }

  bool has_finished_all() const { return finished_ == step_.training.accumulation; }
  /// Waits until the gradients of the latest backward pass are summed.
  void end_backward() { gradients_->end_backward(); }

  void end_step() {
    parameters_->after_update();
    gradients_->end_step();
  }

 private:
  int blocks() const { return length(step_.graph.blocks); }

  Pass pass_after(Count earlier, Direction direction) const {
    return {.direction = direction,
            .is_first_micro_batch = earlier == 0,
            .is_last_micro_batch = earlier + 1 == step_.training.accumulation};
  }

  void write_forward() {
    parameters_->begin_pass(pass_after(forwards_++, Direction::forward));
    for (int block = 0; block < blocks(); ++block) write_block(block, passes_.forward[block]);
    parameters_->end_pass();
  }

  void write_backward() {
    parameters_->begin_pass(pass_after(backwards_++, Direction::backward));
    if (!splits_backward_) gradients_->begin_backward(pass_after(finished_++, Direction::backward));
    for (int block = blocks() - 1; block >= 0; --block) {
      write_block(block, passes_.backward[block]);
      if (!splits_backward_) complete_units(block);
    }
    parameters_->end_pass();
  }

  /// The weights' gradients need no parameters, so nothing is gathered for them.
  void write_weight_half() {
    gradients_->begin_backward(pass_after(finished_++, Direction::backward));
    for (int block = blocks() - 1; block >= 0; --block) {
      for (const Segment& segment : passes_.backward_weight[block])
        write_segment(segment, step_.graph.blocks[block].name);
      complete_units(block);
    }
  }

  void complete_units(int block) {
    for (const Bucket* unit : closed_by_block_[block]) gradients_->complete(*unit);
  }

  void write_block(int block, const std::vector<Segment>& segments) {
    parameters_->enter_block(block);
    for (const Segment& segment : segments) write_segment(segment, step_.graph.blocks[block].name);
    parameters_->leave_block(block);
  }

  void write_segment(const Segment& segment, const std::string& block) {
    ProgramWriter& writer = step_.writer;
    if (!segment.parameters.empty()) parameters_->use(segment.parameters);
    writer.repeat(segment.memory, passes_.memory_events, first_id_ + Count{micro_batch_} * passes_.buffers);
    ChunkContext::Marker call_end;
    if (const models::CollectiveCall* call = segment.collective) {
      call_end = step_.issue(call->axes == models::Axis::tensor ? Activity::tensor : Activity::context, block,
                             step_.group(call->axes), call->operation, call->size, writer.here());
    }
    writer.compute(segment.activity, block, segment.time, segment.host_time);
    writer.wait(call_end);
    for (const models::TensorId tensor : segment.gradients) {
      gradients_->produce(tensor, block);
      if (closed_by_tensor_[tensor] != nullptr) gradients_->complete(*closed_by_tensor_[tensor]);
    }
  }

  ChunkContext step_;
  bool splits_backward_;
  Passes passes_;
  std::vector<Bucket> buckets_;
  std::unique_ptr<ParameterSupply> parameters_;
  std::unique_ptr<GradientReduction> gradients_;
  // A gradient bucket is complete with its last tensor, and an FSDP unit once backward has left its first block.
  std::vector<const Bucket*> closed_by_tensor_;
  std::vector<std::vector<const Bucket*>> closed_by_block_;
  AllocationId first_id_ = 0;
  /// The micro-batch of the action that is being written.
  int micro_batch_ = 0;
  // These count the micro-batches that have begun forward, backward, and their weights' gradients.
  Count forwards_ = 0;
  Count backwards_ = 0;
  Count finished_ = 0;
};

/// Writes a stage's actions, with the sends and receives between them, and then the update.
class StageWriter {
 public:
  StageWriter(const PipelinedModel& model, const StageContext& context)
      : model_(model), context_(context), writer_(context.writer) {
    for (int chunk = 0; chunk < length(model.chunks); ++chunk) {
      if (stage_of(chunk) == context.stage)
        own_.try_emplace(chunk, context, model.chunks[chunk], model.splits_backward);
    }
  }

  StageStep write() {
    for (auto& [number, chunk] : own_) chunk.begin_step();
    const std::vector<Action>& actions = model_.schedule.actions[context_.stage];
    for (std::size_t next = 0; next < actions.size(); next += actions_at(actions, next).size())
      write_together(actions_at(actions, next));
    for (auto& [number, chunk] : own_) chunk.end_backward();
    sum_tied_gradients();

    StageStep result;
    Count owned = 0;
    for (const auto& [number, chunk] : own_) {
      const ModelState& state = model_.chunks[number].state;
      owned += state.owned;
      result.model_state += state.total();
      result.host_state += state.on_host;
      result.time_at_peak += chunk.time_at_peak() * context_.training.accumulation;
    }
    write_update(context_, first_chunk().state, owned, length(first_chunk().slice.graph.tensors));
    for (auto& [number, chunk] : own_) chunk.end_step();
    result.program = std::move(writer_).finish();
    return result;
  }

 private:
  int stage_of(int chunk) const { return model_.schedule.stage_of_chunk[chunk]; }
  const Chunk& first_chunk() const { return model_.chunks[own_.begin()->first]; }
  /// The later of two neighbouring chunks knows what passes between them.
  const models::GraphSlice& boundary(int from, int to) const { return model_.chunks[std::max(from, to)].slice; }

  bool needs_message(int from, int to) const {
    return std::min(from, to) >= 0 && std::max(from, to) < length(model_.chunks) && stage_of(from) != stage_of(to) &&
           (from < to || boundary(from, to).returns_gradients);
  }

  static int onward(const Action& action) { return action.kind == Action::Kind::forward ? 1 : -1; }

  /// Writes one action, or a pair.
  void write_together(std::span<const Action> actions) {
    for (const Action& action : actions) {
      if (action.kind != Action::Kind::backward_weight && needs_message(action.chunk - onward(action), action.chunk))
        receive(action.chunk - onward(action), action.chunk);
    }
    if (own_.size() > 1) last_pass_began_ = writer_.here();
    for (const Action& action : actions) own_.at(action.chunk).write(action);
    for (const Action& action : actions) conclude(action);
  }

  void conclude(const Action& action) {
    ChunkWriter& chunk = own_.at(action.chunk);
    if (action.kind != Action::Kind::backward_weight && needs_message(action.chunk, action.chunk + onward(action)))
      issue_message<Send>(action.chunk, action.chunk + onward(action), writer_.here());
    // A chunk's very last reductions are awaited only after all passes, so that they run beside the other chunks'.
    if (action.finishes_micro_batch() && !chunk.has_finished_all()) chunk.end_backward();
  }

  /// Returns how many tensor-parallel ranks hold the same tensor at a boundary between chunks.
  int copies() const {
    return context_.training.workload.tensor_parallel.sequence_parallel
               ? 1
               : context_.parallel.mesh.size(models::Axis::tensor);
  }

  static std::string_view message_subject(int from, int to) { return from < to ? "activations" : "gradients"; }

  template <class Side>
  TaskId issue_message(int from, int to, const StageContext::Marker& after) {
    const Side side{context_.groups.pair(stage_of(from), stage_of(to), to < from),
                    std::max(Bytes(1), boundary(from, to).received / copies())};
    return writer_.issue(Activity::pipeline, message_subject(from, to), side, std::move(after), context_.call_time());
  }

  void receive(int from, int to) {
    const bool is_early = own_.size() > 1;
    writer_.wait({issue_message<Receive>(from, to, is_early ? last_pass_began_ : writer_.here())});
    if (!is_early) writer_.hold_host();
    if (copies() > 1) {
      context_.block_on(Activity::tensor, message_subject(from, to), context_.group(models::Axis::tensor),
                        Operation::all_gather, boundary(from, to).received);
    }
  }

  void sum_tied_gradients() {
    const Parallelism& parallel = context_.parallel;
    const int shards = parallel.framework.sharding >= Sharding::gradients ? parallel.shard_ranks() : 1;
    const Count elements = divide_up(model_.chunks.back().slice.tied_elements, shards);
    if (elements == 0) return;
    context_.block_on(Activity::reduce, "tied embeddings", context_.groups.embedding_group(context_.stage),
                      Operation::all_reduce, size_of(first_chunk().state.gradient_format) * elements);
  }

  const PipelinedModel& model_;
  const StageContext& context_;
  ProgramWriter& writer_;
  /// The stage's chunks, by their numbers in the whole model.
  std::map<int, ChunkWriter> own_;
  StageContext::Marker last_pass_began_;
};

/// Refuses a step that is too long before any of it is written: each block of each micro-batch takes at least a task.
PipelineShape checked_shape(const models::Graph& graph, const Parallelism& parallel, const Training& training) {
  const int blocks_per_stage = std::max(parallel.pipeline.virtual_stages, length(graph.blocks) / parallel.stages());
  ProgramWriter(parallel.stages()).expect_tasks(checked_product(training.accumulation, blocks_per_stage));
  return {.stages = parallel.stages(),
          .virtual_stages = parallel.pipeline.virtual_stages,
          .micro_batches = static_cast<int>(training.accumulation)};
}

std::vector<int> blocks_per_chunk(const models::Graph& graph, const Parallelism& parallel) {
  if (parallel.chunks() == 1) return {length(graph.blocks)};
  std::vector<int> counts = parallel.pipeline.layers;
  counts.front() += graph.blocks.front().is_layer ? 0 : 1;
  counts.back() += length(graph.blocks) - std::reduce(counts.begin(), counts.end());
  return counts;
}

}  // namespace

PipelinedModel::PipelinedModel(models::Graph graph, const Parallelism& parallel, const Training& training)
    : schedule(parallel.pipeline.make_schedule(checked_shape(graph, parallel, training))),
      ideal(check_schedule(schedule, checked_shape(graph, parallel, training))),
      splits_backward(schedule.splits_backward()),
      groups(parallel.mesh, schedule.stage_of_chunk) {
  const std::vector<Recompute> kinds = recompute_by_block(graph, training.recomputation);
  const std::vector<int> counts = blocks_per_chunk(graph, parallel);
  std::span<const Recompute> rest = kinds;
  for (models::GraphSlice& slice : models::slice_graph(std::move(graph), counts)) {
    Tape tape = record_tape(slice.graph, training, rest, splits_backward);
    rest = rest.subspan(slice.graph.blocks.size());
    const ModelState state(slice.graph, parallel, training);
    chunks.push_back({std::move(slice), std::move(tape), state});
  }
}

StageStep build_step(const PipelinedModel& model, int stage, const Parallelism& parallel, const Training& training,
                     const DeviceTimes& times) {
  ProgramWriter writer(parallel.stages());
  const StageContext context{.parallel = parallel,
                             .training = training,
                             .groups = model.groups,
                             .stage = stage,
                             .times = times,
                             .writer = writer,
                             .has_stated_times = model.chunks.front().slice.graph.has_stated_times};
  return StageWriter(model, context).write();
}

}  // namespace steptime::sim
