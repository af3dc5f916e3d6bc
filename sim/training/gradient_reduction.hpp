// The mechanisms that sum gradients over the ranks.
//
// A bundle is reduce-scattered in the shard group, and the shard is then all-reduced across the replicas; a group of
// one rank is skipped. Under accumulation, `gradient_sync` says which micro-batches do the first and which the second.
// Backward ends only once its reductions have.
#pragma once

#include <memory>

#include "sim/training/bundles.hpp"
#include "sim/training/step_context.hpp"

namespace steptime {

class GradientReduction {
 public:
  explicit GradientReduction(StepContext& step) : step_(step) {}
  GradientReduction(const GradientReduction&) = delete;
  GradientReduction& operator=(const GradientReduction&) = delete;
  virtual ~GradientReduction() = default;

  void begin_micro_batch(MicroBatch micro_batch) { micro_batch_ = micro_batch; }
  /// Backward has just finished this tensor's gradient, while working on `block`.
  virtual void produce(TensorId tensor, std::string_view block) = 0;
  /// All of the bundle's gradients are finished.
  virtual void complete(const Bundle& bundle) = 0;
  virtual void end_backward() = 0;

 protected:
  struct Reduction {
    StepContext::Marker scattered;
    StepContext::Marker done;
  };

  StepContext& step() const { return step_; }
  MicroBatch micro_batch() const { return micro_batch_; }
  bool scatters() const { return micro_batch_.is_last || step_.policy.gradient_sync != GradientSync::last; }
  bool joins_replicas() const { return micro_batch_.is_last || step_.policy.gradient_sync == GradientSync::every; }

  Reduction reduce(const Bundle& bundle);
  /// Adds a new gradient to one of `held` bytes that an earlier micro-batch left.
  void accumulate(TensorId tensor, Bytes held, std::string_view block);
  Bytes size_in(NumberFormat format, TensorId tensor) const {
    return size_of(format) * step_.graph.tensors[tensor].elements();
  }

 private:
  StepContext& step_;
  MicroBatch micro_batch_{};
};

/// Every rank keeps all gradients. Staged, as in PyTorch's DDP, each bucket is copied to a permanent buffer and back.
std::unique_ptr<GradientReduction> make_whole_gradients(StepContext& step);

/// A rank keeps a whole gradient only until it is reduced. Staged, as in FSDP2, a bundle is packed into a buffer in the
/// reduce format, which must wait for the reduce-scatter before it.
std::unique_ptr<GradientReduction> make_sharded_gradients(StepContext& step);

}  // namespace steptime
