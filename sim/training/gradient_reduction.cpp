#include "sim/training/gradient_reduction.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace steptime::sim {

Bytes GradientReduction::reused_buffer() const {
  if (step_.parallel.framework.staging != Staging::reused) return {};
  return step_.parallel.options.buckets.cap(step_.state.gradient_format).value_or(Bytes());
}

Bytes GradientReduction::resident() const {
  if (step_.parallel.framework.staging == Staging::mirror && step_.group(models::data_parallel))
    return step_.state.gradients;
  return step_.parallel.framework.keeps_gradients ? reused_buffer() : Bytes();
}

void GradientReduction::leave_unit(const Bucket& unit) const {
  // Autograd joins the gradients of a flat parameter's views into one tensor.
  if (step_.parallel.framework.flattens_units)
    step_.writer.touch(Category::gradients, size_of(step_.training.workload.weights) * unit.elements);
}

Bytes GradientReduction::partition_size() const {
  std::map<Count, Count> by_rank;
  Count start = 0;
  for (const models::Tensor& tensor : step_.graph.tensors) {
    if (tensor.is_frozen || !step_.parallel.covers(tensor) || tensor.slots() == 0) continue;
    const Count first = start / step_.state.owned;
    start += tensor.slots();
    by_rank[first] += tensor.slots();
    if (const Count last = (start - 1) / step_.state.owned; last != first) by_rank[last] += tensor.slots();
  }
  Count largest = 0;
  for (const auto& [rank, elements] : by_rank) largest = std::max(largest, elements);
  return size_of(step_.state.gradient_format) * largest;
}

void GradientReduction::open_buckets() {
  if (step_.parallel.framework.keeps_gradients || !backward_buffers_.empty()) return;
  // With overlap, one buffer fills while the other is in flight.
  for (int left = step_.parallel.options.overlap ? 2 : 1; left > 0; --left)
    backward_buffers_.push_back(step_.writer.allocate(Category::buffers, reused_buffer()));
}

void GradientReduction::end_backward() {
  finish_reductions();
  free_all(backward_buffers_);
}

void GradientReduction::free_all(std::vector<Allocation>& allocations) {
  for (const Allocation& allocation : allocations) step_.writer.free(allocation);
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

void GradientReduction::make_room(Bytes size, PoolStream stream) {
  if (step_.parallel.framework.keeps_gradients) return;
  gradients_.push_back(step_.writer.allocate(Category::gradients, size, stream));
}

void GradientReduction::accumulate(models::TensorId tensor, Bytes held, std::string_view block) {
  if (!step_.parallel.framework.makes_copies()) return;
  const Bytes size = size_in(step_.training.workload.weights, tensor);
  const Allocation fresh = step_.writer.allocate(Category::gradients, size);
  step_.copy(Activity::backward, block, size + held * 2);
  step_.writer.free(fresh);
}

}  // namespace steptime::sim
