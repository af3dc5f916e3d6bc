// DualPipe (DeepSeek-AI, arXiv 2412.19437), in the V shape that PyTorch's ScheduleDualPipeV runs.
//
// The model goes down the p stages and back up, so that each stage has two chunks, and the first has both the embedding
// and the head. In the steady state one chunk's forward pass is paired with the other's backward pass. Each stage does
// the same work as in the original DualPipe over 2p stages, which feeds two copies of the model from both ends. For a
// chunk's whole backward B, its weight half W and a pair FB, the bubble is (p - 1) (FB + B - 3W).

#include <array>
#include <deque>

#include <fmt/format.h>

#include "core/errors.hpp"
#include "sim/training/pipeline_schedule.hpp"

namespace steptime::sim {
namespace {

/// Lists the actions of one stage, whose chunks each take their micro-batches in order.
class DualPipeStage {
 public:
  DualPipeStage(const PipelineShape& shape, int stage) : chunks_{stage, 2 * shape.stages - 1 - stage} {
    const int later = shape.stages - stage - 1;
    fill(stage, later);
    for (int round = 0; round < shape.micro_batches - shape.stages - later; ++round) {
      // The stage at the turn of the V sends its first forward pass on at once.
      forward(down, round > 0 || later > 0);
      backward(up);
      forward(up, true);
      backward(down);
    }
    drain(stage, later);
  }

  std::vector<Action> actions;

 private:
  enum Leg { down, up };

  void fill(int stage, int later) {
    for (int round = 0; round < 2 * later; ++round) forward(down);
    for (int round = 0; round <= stage; ++round) {
      forward(down);
      forward(up);
    }
    for (int round = 0; round < later; ++round) {
      backward(up, true);
      weight_half();
      forward(up);
    }
  }

  void drain(int stage, int later) {
    for (int round = 0; round < later; ++round) {
      backward(up);
      forward(up, true);
      backward(down);
    }
    // The second half of these backward passes is split.
    for (int pass = 0; pass < 2 * (stage + 1); ++pass) backward(pass % 2 == 0 ? up : down, pass > stage);
    for (int round = 0; round < later; ++round) {
      weight_half();
      backward(down, true);
    }
    while (!put_off_.empty()) weight_half();
  }

  void forward(Leg leg, bool pairs_with_next = false) {
    actions.push_back({.kind = Action::Kind::forward,
                       .chunk = chunks_[leg],
                       .micro_batch = forwards_[leg]++,
                       .pairs_with_next = pairs_with_next});
  }

  void backward(Leg leg, bool is_split = false) {
    const int micro_batch = backwards_[leg]++;
    actions.push_back({is_split ? Action::Kind::backward_input : Action::Kind::backward, chunks_[leg], micro_batch});
    if (is_split) put_off_.push_back({Action::Kind::backward_weight, chunks_[leg], micro_batch});
  }

  void weight_half() {
    actions.push_back(put_off_.front());
    put_off_.pop_front();
  }

  std::array<int, 2> chunks_;
  std::array<int, 2> forwards_{};
  std::array<int, 2> backwards_{};
  std::deque<Action> put_off_;
};

}  // namespace

PipelineSchedule make_dualpipe(const PipelineShape& shape) {
  if (shape.virtual_stages != 2) throw InputError("dualpipe has two chunks per stage, so virtual_stages must be 2");
  if (shape.micro_batches < 2 * shape.stages) {
    throw InputError(fmt::format("dualpipe over {} stages needs at least {} micro-batches, and the step has {}",
                                 shape.stages, 2 * shape.stages, shape.micro_batches));
  }
  PipelineSchedule schedule;
  for (int chunk = 0; chunk < 2 * shape.stages; ++chunk)
    schedule.stage_of_chunk.push_back(std::min(chunk, 2 * shape.stages - 1 - chunk));
  for (int stage = 0; stage < shape.stages; ++stage) schedule.actions.push_back(DualPipeStage(shape, stage).actions);
  return schedule;
}

}  // namespace steptime::sim
