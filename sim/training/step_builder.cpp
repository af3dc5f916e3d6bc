#include "sim/training/step_builder.hpp"

#include <map>
#include <numeric>

#include "sim/training/update.hpp"

namespace steptime::sim {
namespace {

/// Writes a stage's actions, with the sends and receives between them, and then the update.
class StageWriter {
 public:
  StageWriter(const PipelinedModel& model, std::span<const StageContext> layouts)
      : model_(model), layouts_(layouts), context_(layouts.front()), writer_(context_.writer) {
    // By then the pipeline is full, and has been for a whole round of its stages.
    const int first_repeat = std::ranges::max(model.ideal.in_flight) + context_.parallel.stages();
    for (int chunk = 0; chunk < length(model.chunks); ++chunk) {
      if (stage_of(chunk) == context_.stage)
        own_.try_emplace(chunk, layouts, model.chunks[chunk], model.splits_backward, first_repeat);
    }
  }

  StageStep write() {
    std::vector<const models::Graph*> graphs;
    for (auto& [number, chunk] : own_) {
      chunk.begin_step();
      graphs.push_back(&model_.chunks[number].slice.graph);
    }
    keep_workspaces(context_, graphs);
    const std::vector<Action>& actions = model_.schedule.actions[context_.stage];
    for (std::size_t next = 0; next < actions.size(); next += actions_at(actions, next).size())
      write_together(actions_at(actions, next));
    writer_.set_repeating(false);
    const Allocation outputs = writer_.allocate(Category::logits, first_chunk().tape.kept_outputs);
    for (auto& [number, chunk] : own_) chunk.end_backward();
    sum_tied_gradients();

    StageStep result;
    for (const auto& [number, chunk] : own_) {
      result.time_at_peak += chunk.time_at_peak() * context_.training.accumulation;
      result.flops.add(chunk.flops(), real(context_.training.accumulation));
      result.kernel_mix.add(chunk.kernel_mix(), context_.training.accumulation);
      result.host_state += model_.chunks[number].tape.offloaded * model_.ideal.in_flight[number];
    }
    for (std::size_t layout = 0; layout < layouts_.size(); ++layout) {
      Count owned = 0;
      Count trained_tensors = 0;
      for (const auto& [number, chunk] : own_) {
        const ModelState& state = model_.chunks[number].states[layout];
        owned += state.owned;
        trained_tensors += std::ranges::count_if(
            model_.chunks[number].slice.graph.tensors,
            [&](const models::Tensor& each) { return !each.is_frozen && layouts_[layout].parallel.covers(each); });
        result.model_state += state.total();
        result.host_state += state.on_host;
      }
      if (context_.training.optimizer.updates())
        context_.run_hooks(context_.parallel.framework.host_costs.updated_tensor * trained_tensors);
      std::vector<Allocation> temporaries;
      for (auto& [number, chunk] : own_) std::ranges::copy(chunk.begin_update(layout), std::back_inserter(temporaries));
      if (layout == 0 || owned > 0)
        write_update(layouts_[layout], first_chunk().states[layout], owned, length(first_chunk().slice.graph.tensors));
      for (const auto& [number, chunk] : own_)
        write_orthogonalization(layouts_[layout], model_.chunks[number].slice.graph);
      for (const Allocation& each : temporaries) writer_.free(each);
    }
    for (auto& [number, chunk] : own_) chunk.end_step();
    writer_.free(outputs);
    result.program = std::move(writer_).finish();
    return result;
  }

 private:
  int stage_of(int chunk) const { return model_.schedule.stage_of_chunk[chunk]; }
  const Chunk& first_chunk() const { return model_.chunks[own_.begin()->first]; }
  /// The later of two neighbouring chunks knows what passes between them.
  const models::GraphSlice& boundary(int from, int to) const { return model_.chunks[std::max(from, to)].slice; }

  Bytes message_size(int from, int to) const {
    return context_.training.workload.typical_size(boundary(from, to).received);
  }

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
    if (actions.size() > 1 && context_.parallel.expert_overlap) {
      take_turns(actions.front(), actions.back());
    } else {
      for (const Action& action : actions) {
        ChunkWriter::Cursor cursor{action};
        own_.at(action.chunk).advance(cursor, false);
      }
    }
    for (const Action& action : actions) conclude(action);
  }

  /// Backward goes first, since it begins with a combine that forward's attention can hide.
  void take_turns(const Action& forward, const Action& backward) {
    std::deque<ChunkWriter::Cursor> turns{{backward}, {forward}};
    for (; !turns.empty(); turns.pop_front()) {
      ChunkWriter::Cursor& cursor = turns.front();
      if (!own_.at(cursor.action.chunk).advance(cursor, true)) turns.push_back(std::move(cursor));
    }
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
                    std::max(Bytes(1), message_size(from, to) / copies())};
    return writer_.issue(Activity::pipeline, message_subject(from, to), side, std::move(after), context_.call_time());
  }

  void receive(int from, int to) {
    const bool is_early = own_.size() > 1;
    writer_.wait({issue_message<Receive>(from, to, is_early ? last_pass_began_ : writer_.here())});
    if (!is_early) writer_.hold_host();
    if (copies() > 1) {
      context_.block_on(Activity::tensor, message_subject(from, to), context_.group(models::Axis::tensor),
                        Operation::all_gather, message_size(from, to));
    }
  }

  void sum_tied_gradients() {
    const Parallelism& parallel = context_.parallel;
    const int shards = parallel.framework.sharding >= Sharding::gradients ? parallel.shard_ranks() : 1;
    const Count elements = divide_up(model_.chunks.back().slice.tied_elements, shards);
    if (elements == 0) return;
    context_.block_on(Activity::reduce, "tied embeddings", context_.groups.embedding_group(context_.stage),
                      Operation::all_reduce, size_of(first_chunk().states.front().gradient_format) * elements);
  }

  const PipelinedModel& model_;
  /// The context of each layout of weights, and that of the first.
  std::span<const StageContext> layouts_;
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
          .micro_batches = static_cast<int>(training.accumulation),
          .pairs_passes = parallel.expert_overlap};
}

std::vector<int> blocks_per_chunk(const models::Graph& graph, const Parallelism& parallel) {
  if (parallel.chunks() == 1) return {length(graph.blocks)};
  std::vector<int> counts = parallel.pipeline.layers;
  counts.front() +=
      static_cast<int>(std::ranges::find_if(graph.blocks, &models::Block::is_main_layer) - graph.blocks.begin());
  counts.back() += length(graph.blocks) - std::reduce(counts.begin(), counts.end());
  return counts;
}

}  // namespace

PipelinedModel::PipelinedModel(models::Graph graph, const Parallelism& parallel, const Training& training)
    : schedule(parallel.pipeline.make_schedule(checked_shape(graph, parallel, training))),
      ideal(check_schedule(schedule, checked_shape(graph, parallel, training))),
      splits_backward(schedule.splits_backward()),
      layouts(parallel.layouts()),
      groups(layouts, schedule.stage_of_chunk) {
  const std::vector<Recompute> kinds = recompute_by_block(graph, training.recomputation);
  const std::vector<int> counts = blocks_per_chunk(graph, parallel);
  std::span<const Recompute> rest = kinds;
  for (models::GraphSlice& slice : models::slice_graph(std::move(graph), counts)) {
    Tape tape = record_tape(slice.graph, training, rest, splits_backward);
    rest = rest.subspan(slice.graph.blocks.size());
    std::vector<ModelState> states;
    states.reserve(layouts.size());
    for (const Parallelism& layout : layouts) states.emplace_back(slice.graph, layout, training);
    chunks.push_back({std::move(slice), std::move(tape), std::move(states)});
  }
}

StageStep build_step(const PipelinedModel& model, int stage, const Training& training, const DeviceTimes& times) {
  ProgramWriter writer(model.layouts.front().stages(), times.gpu().allocation_factor);
  std::vector<StageContext> contexts;
  contexts.reserve(model.layouts.size());
  for (const Parallelism& layout : model.layouts) {
    contexts.push_back({.parallel = layout,
                        .training = training,
                        .groups = model.groups,
                        .stage = stage,
                        .times = times,
                        .writer = writer,
                        .has_stated_times = model.chunks.front().slice.graph.has_stated_times});
  }
  return StageWriter(model, contexts).write();
}

}  // namespace steptime::sim
