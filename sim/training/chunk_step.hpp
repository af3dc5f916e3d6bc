// One chunk's part in a step: its passes, with the mechanisms that its Policy picks.
#pragma once

#include "sim/training/chunks.hpp"
#include "sim/training/gradient_reduction.hpp"
#include "sim/training/parameter_supply.hpp"

namespace steptime {

class ChunkStep {
 public:
  /// Keeps a reference to `chunk`.
  ChunkStep(const StageContext& stage, const Chunk& chunk);

  const ModelState& state() const { return step_.state; }
  /// Of one micro-batch.
  Duration time_at_peak() const { return passes_.time_at_peak; }
  MemoryUse resident_memory() const;

  void begin_step() { parameters_->begin_step(); }
  void run(const Pass& pass);
  /// Waits until the gradients of the last backward pass are summed.
  void end_backward() { gradients_->end_backward(); }
  void end_step();

 private:
  void run_block(int block, const std::vector<Stretch>& stretches);

  StepContext step_;
  Passes passes_;
  std::vector<Bundle> bundles_;
  std::unique_ptr<ParameterSupply> parameters_;
  std::unique_ptr<GradientReduction> gradients_;
  // A bucket is complete with its last tensor; a unit, once backward has left it.
  std::vector<const Bundle*> closed_by_tensor_;
  std::vector<std::vector<const Bundle*>> closed_by_block_;
};

}  // namespace steptime
