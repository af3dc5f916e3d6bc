#include "sim/training/step_builder.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "sim/training/chunk_step.hpp"
#include "sim/training/update.hpp"

namespace steptime {
namespace {

class StepBuilder {
 public:
  StepBuilder(const std::vector<Chunk>& chunks, int stage, const StageContext& context)
      : chunks_(chunks), stage_(stage), context_(context), pipeline_(context.policy.pipeline), writer_(context.writer) {
    for (int own = 0; own < pipeline_.virtual_stages; ++own) steps_.emplace_back(context, chunks[number_of(own)]);
  }

  StageStep build() {
    for (ChunkStep& step : steps_) step.begin_step();
    for (const Pass& pass : order_of_passes(context_.policy, stage_, context_.training.accumulation)) run(pass);
    for (ChunkStep& step : steps_) step.end_backward();
    sum_tied_gradients();

    StageStep result;
    MemoryUse resident;

    Count owned = 0;
    for (const ChunkStep& step : steps_) {
      owned += step.state().owned;
      resident = resident + step.resident_memory();
      result.model_state += step.state().total();
      result.host_state += step.state().on_host;
      result.time_at_peak += step.time_at_peak() * context_.training.accumulation;
    }
    write_update(context_, formats(), owned, length(chunks_[stage_].slice.graph.tensors));
    for (ChunkStep& step : steps_) step.end_step();
    result.program = std::move(writer_).finish(resident);
    return result;
  }

 private:
  /// In the whole model.
  int number_of(int own_chunk) const { return own_chunk * context_.policy.stages() + stage_; }
  const ModelState& formats() const { return steps_.front().state(); }

  void run(const Pass& pass) {
    const int stages = context_.policy.stages();
    const int step = pass.direction == Direction::forward ? 1 : stages - 1;
    const int number = number_of(pass.chunk);
    const bool is_forward = pass.direction == Direction::forward;
    const std::string_view subject = is_forward ? "activations" : "gradients";
    // A boundary has the number of the chunk after it.
    const int entry = is_forward ? number : number + 1;
    const int exit = is_forward ? number + 1 : number;
    const auto is_crossed = [&](int boundary) {
      return boundary > 0 && boundary < length(chunks_) && (is_forward || chunks_[boundary].slice.returns_gradients);
    };

    if (is_crossed(entry))
      receive(subject, context_.groups.pair((stage_ + stages - step) % stages, stage_, !is_forward), entry);
    if (pipeline_.virtual_stages > 1) last_pass_began_ = writer_.here();
    steps_[pass.chunk].run(pass);
    if (is_crossed(exit))
      transfer<Send>(subject, context_.groups.pair(stage_, (stage_ + step) % stages, !is_forward), exit,
                     writer_.here());
    // A chunk's very last reductions are awaited only after all passes, so that they run beside the other chunks'.
    if (!is_forward && !pass.is_last_micro_batch) steps_[pass.chunk].end_backward();
  }

  /// How many ranks hold the same tensor at a boundary.
  int copies() const {
    return context_.training.workload.tensor_parallel.sequence_parallel ? 1 : context_.policy.mesh.size(Axis::tensor);
  }

  template <class Side>
  StageContext::Marker transfer(std::string_view subject, int pair, int boundary, StageContext::Marker after) {
    const Bytes size = std::max(Bytes(1), chunks_[boundary].slice.received / copies());
    return {writer_.issue(Activity::pipeline, subject, Side{pair, size}, std::move(after), context_.call_time())};
  }

  void receive(std::string_view subject, int pair, int boundary) {
    const bool is_early = pipeline_.virtual_stages > 1;
    writer_.wait(transfer<Receive>(subject, pair, boundary, is_early ? last_pass_began_ : writer_.here()));
    if (!is_early) writer_.hold_host();
    if (copies() > 1)
      context_.block_on(Activity::tensor, subject, context_.group(Axis::tensor), Operation::all_gather,
                        chunks_[boundary].slice.received);
  }

  void sum_tied_gradients() {
    const Policy& policy = context_.policy;
    const Count elements = divide_up(chunks_.back().slice.tied_elements,
                                     policy.framework.sharding >= Sharding::gradients ? policy.shard_ranks() : 1);
    if (elements > 0) {
      context_.block_on(Activity::reduce, "tied embeddings", context_.groups.embedding_group(stage_),
                        Operation::all_reduce, size_of(formats().gradient_format) * elements);
    }
  }

  const std::vector<Chunk>& chunks_;
  int stage_;
  const StageContext& context_;
  const Pipeline& pipeline_;
  ProgramWriter& writer_;
  std::deque<ChunkStep> steps_;
  StageContext::Marker last_pass_began_;
};

}  // namespace

StageStep build_step(const std::vector<Chunk>& chunks, int stage, const Policy& policy, const Training& training,
                     const Groups& groups, const DeviceTimes& times) {
  ProgramWriter writer(policy.stages());
  writer.expect_tasks(checked_product(training.accumulation, policy.pipeline.virtual_stages));
  const StageContext context{
      policy, training, groups, stage, times, writer, chunks.front().slice.graph.has_stated_times};
  return StepBuilder(chunks, stage, context).build();
}

}  // namespace steptime
