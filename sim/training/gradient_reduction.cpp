#include "sim/training/gradient_reduction.hpp"

#include <utility>

namespace steptime::sim {

Bytes GradientReduction::reused_buffer() const {
  if (step_.parallel.framework.staging != Staging::reused || !step_.group(models::data_parallel)) return {};
  return step_.parallel.options.buckets.cap(step_.state.gradient_format).value_or(Bytes());
}

Bytes GradientReduction::resident() const {
  if (step_.parallel.framework.staging == Staging::mirror && step_.group(models::data_parallel))
    return step_.state.gradients;
  return step_.parallel.framework.keeps_gradients ? reused_buffer() : Bytes();
}

void GradientReduction::begin_backward(const Pass& pass) {
  pass_ = pass;
  if (step_.parallel.framework.keeps_gradients) return;
  // With overlap, one buffer fills while the other is in flight.
  for (int left = step_.parallel.options.overlap ? 2 : 1; left > 0; --left)
    backward_buffers_.push_back(step_.writer.allocate(Category::buffers, reused_buffer()));
}

void GradientReduction::end_backward() {
  finish_reductions();
  free_all(backward_buffers_);
}

void GradientReduction::free_all(std::vector<Allocation>& allocations, const ChunkContext::Marker& last_uses) {
  for (const Allocation& allocation : allocations) step_.writer.free(allocation, last_uses);
  allocations.clear();
}

GradientReduction::Reduction GradientReduction::reduce(const Bucket& bucket) {
  const Bytes size = size_of(step_.training.reduce) * bucket.elements;
  if (step_.parallel.framework.summation == Summation::all_reduce) {
    const ChunkContext::Marker done =
        step_.communicate(Activity::reduce, bucket.name,
                          joins_replicas() ? step_.group(models::data_parallel) : step_.group(models::Axis::shard),
                          Operation::all_reduce, size, step_.writer.here());
    return {done, done};
  }
  Reduction reduction;
  reduction.scattered = step_.communicate(Activity::reduce, bucket.name, step_.group(models::Axis::shard),
                                          Operation::reduce_scatter, size, step_.writer.here());
  reduction.done = step_.communicate(Activity::reduce, bucket.name,
                                     joins_replicas() ? step_.group(models::Axis::replica) : std::nullopt,
                                     Operation::all_reduce, size / step_.parallel.shard_ranks(), reduction.scattered);
  return reduction;
}

void GradientReduction::make_room(Bytes size) {
  if (step_.parallel.framework.keeps_gradients) return;
  gradients_.push_back(step_.writer.allocate(Category::gradients, size));
}

void GradientReduction::accumulate(models::TensorId tensor, Bytes held, std::string_view block) {
  if (!step_.parallel.framework.makes_copies()) return;
  const Allocation fresh = step_.writer.allocate(Category::gradients, size_in(step_.training.workload.weights, tensor));
  step_.copy(Activity::backward, block, fresh.size + held * 2);
  step_.writer.free(fresh);
}

}  // namespace steptime::sim
