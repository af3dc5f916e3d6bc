// The allocations that outlive a step, and those of the update.
//
// PyTorch has a tensor for each parameter and for each of its states, and makes the states in the first update, out of
// whatever its allocator has cached by then. FSDP1 has one for each unit, and DeepSpeed one for each sub-group.
// DeepSpeed finds each gradient's norm in fp64, and joins the gradients before it widens them.
//
// cuBLAS keeps a workspace for forward's thread and one for backward's. Transformer Engine keeps one more, four for
// grouped matmuls, a placeholder gradient for each shape of weight that it accumulates in place, and the weights'
// scaled copies by row and by column. Megatron keeps a buffer for gathering the head's input. Sources: DeepSpeed
// 0.20.4, runtime/zero; Transformer Engine 2.21.0, pytorch/module/base.py and linear.py; Megatron-Core 0.21.0,
// tensor_parallel/layers.py.
#pragma once

#include <span>

#include "sim/training/gradient_reduction.hpp"

namespace steptime::sim {

/// The weights of one chunk and layout, as the allocator sees them.
class StateMemory {
 public:
  /// Keeps a reference to `step`.
  StateMemory(const ChunkContext& step, const std::vector<Bucket>& buckets);

  /// Declares what exists before the first step.
  void keep_weights() const;
  /// Adds the optimizer's states, and returns the update's temporaries, which the caller must free.
  [[nodiscard]] std::vector<Allocation> begin_update(GradientReduction& gradients) const;

 private:
  const ChunkContext& step_;
  SplitId parameters_ = one_tensor;
  /// The tensors that the optimizer is given.
  SplitId trained_ = one_tensor;
  /// The elements of the largest of those.
  Count largest_ = 0;
};

/// Declares the libraries' workspaces for a stage that runs these graphs.
void keep_workspaces(const StageContext& stage, std::span<const models::Graph* const> graphs);

}  // namespace steptime::sim
