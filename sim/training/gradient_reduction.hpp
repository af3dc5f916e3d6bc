// The mechanisms that sum gradients over the ranks. Each is a file gradient_reductions/NAME.cpp that defines make_NAME,
// and a framework's preset names one as its `gradient_reduction`.
//
// A bucket is summed as the Framework's `summation` says; a group of one rank is skipped. Under accumulation,
// `gradient_sync` says which micro-batches sum in the shard group, and which across the replicas too.
#pragma once

#include <memory>
#include <utility>

#include "core/plugin.hpp"
#include "sim/training/buckets.hpp"
#include "sim/training/chunk_context.hpp"

namespace steptime::sim {

class GradientReduction {
 public:
  explicit GradientReduction(const ChunkContext& step) : step_(step) {}
  GradientReduction(const GradientReduction&) = delete;
  GradientReduction& operator=(const GradientReduction&) = delete;
  virtual ~GradientReduction() = default;

  /// Returns the size of the buffers that the reduction holds between steps.
  Bytes resident() const;

  void begin_backward(const Pass& pass) { pass_ = pass; }
  /// Backward has just finished this tensor's gradient, while working on `block`.
  virtual void produce(models::TensorId tensor, std::string_view block) = 0;
  /// Backward is about to leave an FSDP unit, whose parameters are still whole.
  void leave_unit(const Bucket& unit) const;
  /// All of the bucket's gradients are finished.
  virtual void complete(const Bucket& bucket) = 0;
  /// Waits for the reductions.
  void end_backward();
  /// Frees the gradients, unless the framework keeps them.
  virtual void end_step() { free_all(gradients_); }

 protected:
  struct Reduction {
    ChunkContext::Marker scattered;
    ChunkContext::Marker done;
  };

  virtual void finish_reductions() = 0;

  const ChunkContext& step() const { return step_; }
  bool is_first_micro_batch() const { return pass_.is_first_micro_batch; }
  bool is_last_micro_batch() const { return pass_.is_last_micro_batch; }
  bool scatters() const {
    return pass_.is_last_micro_batch || step_.parallel.options.gradient_sync != GradientSync::last;
  }
  bool joins_replicas() const {
    return pass_.is_last_micro_batch || step_.parallel.options.gradient_sync == GradientSync::every;
  }

  Reduction reduce(const Bucket& bucket);
  /// Makes room for gradients until the end of the step, unless the framework keeps that room.
  void make_room(Bytes size, PoolStream stream = PoolStream::compute);
  /// Allocates the buffers of Staging::reused at a backward pass's first gradient, unless the framework keeps them.
  void open_buckets();
  /// Returns the size of the buffer in which DeepSpeed keeps the whole of every gradient that reaches into a rank's
  /// partition, on the rank where that is largest.
  Bytes partition_size() const;
  PoolStream reducing_stream() const {
    return step_.parallel.options.overlap ? PoolStream::reduce : PoolStream::compute;
  }
  /// Adds a new gradient to the gradient of `held` bytes that an earlier micro-batch left.
  void accumulate(models::TensorId tensor, Bytes held, std::string_view block);
  /// Frees the allocations, and empties the list.
  void free_all(std::vector<Allocation>& allocations);
  Bytes size_in(NumberFormat format, models::TensorId tensor) const {
    return size_of(format) * step_.graph.tensors[tensor].slots();
  }

 private:
  Bytes reused_buffer() const;

  const ChunkContext& step_;
  Pass pass_;
  std::vector<Allocation> gradients_;
  std::vector<Allocation> backward_buffers_;
};

using ReductionMaker = std::unique_ptr<GradientReduction>(const ChunkContext&);
Plugins<ReductionMaker> gradient_reductions();

}  // namespace steptime::sim
