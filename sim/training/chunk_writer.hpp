// Writes one chunk's passes, with the collectives that the framework's mechanisms add around them.
//
// Each layout of weights, dense or expert, has its own ParameterSupply and GradientReduction, as it has its own buffers
// in Megatron and its own FSDP groups in torchtitan.
#pragma once

#include <array>
#include <deque>

#include "models/graph_slice.hpp"
#include "sim/training/gradient_reduction.hpp"
#include "sim/training/parameter_supply.hpp"
#include "sim/training/state_memory.hpp"

namespace steptime::sim {

/// Consecutive blocks, which a framework wraps as if they were a whole model.
struct Chunk {
  models::GraphSlice slice;
  Tape tape;
  /// The state of each layout's weights.
  std::vector<ModelState> states;
};

class ChunkWriter {
 public:
  /// How far the writing of an action has come.
  struct Cursor {
    Action action;
    int next = 0;
    /// The collectives that the action must wait for before it goes on.
    ProgramWriter::Marker awaited;
    /// The copies of activations that the action has begun, and how many of them it has awaited.
    std::vector<TaskId> copies;
    int copies_awaited = 0;
  };

  /// Takes a context for each layout, and keeps a reference to `chunk`. The micro-batches from `first_repeat` on, but
  /// for the last, allocate nothing in a way that earlier ones have not.
  ChunkWriter(std::span<const StageContext> layouts, const Chunk& chunk, bool splits_backward, int first_repeat);

  /// The time of one micro-batch's useful FLOPs at the peak rate.
  Duration time_at_peak() const { return passes_.time_at_peak; }
  const ModelFlops& flops() const { return passes_.flops; }
  const KernelMix& kernel_mix() const { return passes_.kernel_mix; }

  void begin_step();
  /// Writes the rest of an action, and returns true. With `pauses`, it returns false as soon as it has issued a
  /// dispatch or a combine.
  bool advance(Cursor& cursor, bool pauses);
  bool has_finished_all() const { return finished_ == stage().training.accumulation; }
  /// Waits until the gradients of the latest backward pass are summed.
  void end_backward();
  /// Returns what the update of one layout's weights allocates, which the caller must free.
  [[nodiscard]] std::vector<Allocation> begin_update(std::size_t layout) {
    return mechanisms_[layout].state.begin_update(*mechanisms_[layout].gradients);
  }
  void end_step();

 private:
  /// The mechanisms of one layout's weights.
  struct Mechanisms {
    Mechanisms(ChunkContext context, const Passes& passes);

    ChunkContext step;
    std::vector<Bucket> buckets;
    StateMemory state;
    std::unique_ptr<ParameterSupply> parameters;
    std::unique_ptr<GradientReduction> gradients;
    // A gradient bucket is complete with its last tensor, and an FSDP unit once backward has left its first block.
    std::vector<const Bucket*> closed_by_tensor;
    std::vector<std::vector<const Bucket*>> closed_by_block;
  };

  /// One event of an action.
  struct Event {
    enum class Kind {
      begin_pass,
      begin_reference,
      begin_gradients,
      enter_block,
      segment,
      leave_block,
      complete_units,
      end_pass
    };

    Kind kind;
    int block = 0;
    const Segment* segment = nullptr;
  };

  const ChunkContext& stage() const { return mechanisms_.front().step; }
  /// All of an operator's parameters have one layout.
  Mechanisms& owner_of(models::TensorId tensor) {
    return stage().graph.tensors[tensor].is_separate_expert ? mechanisms_.back() : mechanisms_.front();
  }
  std::vector<Event> list_events(Action::Kind kind, bool splits_backward) const;
  Pass next_pass(Count& earlier, Direction direction);
  void notify(const Event& event, Direction direction);
  void write_segment(const Segment& segment, const std::string& block, Cursor& cursor);

  Passes passes_;
  Bytes receive_buffers_;
  int first_repeat_;
  std::deque<Mechanisms> mechanisms_;
  /// The events of each kind of action.
  std::array<std::vector<Event>, 4> events_;
  AllocationId first_id_ = 0;
  // These count the micro-batches that have begun forward, backward, and their weights' gradients.
  Count forwards_ = 0;
  Count backwards_ = 0;
  Count finished_ = 0;
};

}  // namespace steptime::sim
