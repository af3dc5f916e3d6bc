// The mechanisms that sum gradients over the ranks.
//
// A bundle is summed as the Policy's `summation` says; a group of one rank is skipped. Under accumulation,
// `gradient_sync` says which micro-batches sum in the shard group, and which across the replicas too.
#pragma once

#include <memory>
#include <utility>

#include "sim/training/bundles.hpp"
#include "sim/training/step_context.hpp"

namespace steptime {

class GradientReduction {
 public:
  explicit GradientReduction(const StepContext& step) : step_(step) {}
  GradientReduction(const GradientReduction&) = delete;
  GradientReduction& operator=(const GradientReduction&) = delete;
  virtual ~GradientReduction() = default;

  /// The buffers that it holds between steps.
  Bytes resident() const;

  void begin_backward(const Pass& pass);
  /// Backward has just finished this tensor's gradient, while working on `block`.
  virtual void produce(TensorId tensor, std::string_view block) = 0;
  /// All of the bundle's gradients are finished.
  virtual void complete(const Bundle& bundle) = 0;
  /// Waits for the reductions.
  void end_backward();
  /// Frees the gradients, unless the framework keeps them.
  void end_step() { step_.writer.free(Category::gradients, std::exchange(allocated_, {})); }

 protected:
  struct Reduction {
    StepContext::Marker scattered;
    StepContext::Marker done;
  };

  virtual void finish_reductions() = 0;

  const StepContext& step() const { return step_; }
  bool is_first_micro_batch() const { return pass_.is_first_micro_batch; }
  bool scatters() const { return pass_.is_last_micro_batch || step_.policy.gradient_sync != GradientSync::last; }
  bool joins_replicas() const { return pass_.is_last_micro_batch || step_.policy.gradient_sync == GradientSync::every; }

  Reduction reduce(const Bundle& bundle);
  /// Makes room for gradients until the end of the step, unless the framework keeps that room.
  void make_room(Bytes size);
  /// Adds a new gradient to one of `held` bytes that an earlier micro-batch left.
  void accumulate(TensorId tensor, Bytes held, std::string_view block);
  Bytes size_in(NumberFormat format, TensorId tensor) const {
    return size_of(format) * step_.graph.tensors[tensor].elements();
  }

 private:
  Bytes reused_buffer() const;

  const StepContext& step_;
  Pass pass_;
  Bytes allocated_;
  Bytes backward_buffers_;
};

/// Every rank keeps all gradients. Unless they are summed in place, each bucket is copied to a buffer and back. Without
/// overlap, the buckets wait for the end of backward.
std::unique_ptr<GradientReduction> make_whole_gradients(const StepContext& step);

/// A rank keeps a whole gradient only until it is reduced. A staged bundle is copied into a buffer in the reduce
/// format, which must wait for the reduce-scatter before it.
std::unique_ptr<GradientReduction> make_sharded_gradients(const StepContext& step);

}  // namespace steptime
