// Every rank keeps all gradients. Unless they are summed in place, each bucket is copied to a buffer and back. Without
// overlap, the buckets wait for the end of backward. DeepSpeed's stage 1 drops a gradient once it is in a bucket, and
// keeps a copy of those in its own partition.
// Sources: PyTorch 2.13, torch/csrc/distributed/c10d/reducer.cpp; Megatron-Core 0.20, core/distributed;
// DeepSpeed 0.20.4, runtime/zero/stage_1_and_2.py.
#include <utility>

#include "sim/training/gradient_reduction.hpp"

namespace steptime::sim {
namespace {

class WholeGradients final : public GradientReduction {
 public:
  explicit WholeGradients(const ChunkContext& step) : GradientReduction(step), held_(step.graph.tensors.size()) {}

  void produce(models::TensorId tensor, std::string_view block) override {
    const Bytes size = size_in(step().state.gradient_format, tensor);
    if (step().parallel.framework.staging == Staging::in_place) {
      if (!step().training.workload.fused_accumulation) accumulate(tensor, size, block);
    } else if (!is_first_micro_batch()) {
      accumulate(tensor, size, block);
    } else if (!step().parallel.framework.keeps_gradients) {
      held_[tensor] = step().writer.allocate(Category::gradients, size);
    }
    open_buckets();
    if (step().parallel.options.overlap && drops_gradients()) step().writer.free(std::exchange(held_[tensor], {}));
  }

  void end_step() override {
    for (Allocation& gradient : held_) step().writer.free(std::exchange(gradient, {}));
    GradientReduction::end_step();
  }

  void complete(const Bucket& bucket) override {
    if (!communicates() && !drops_gradients()) return;
    if (step().parallel.options.overlap) return launch(bucket);
    waiting_.push_back(&bucket);
  }

 protected:
  void finish_reductions() override {
    for (const Bucket* bucket : std::exchange(waiting_, {})) launch(*bucket);
    for (const auto& [bucket, done] : std::exchange(in_flight_, {})) {
      step().writer.wait(done);
      copy(*bucket);
    }
  }

 private:
  bool communicates() const {
    return (scatters() && step().group(models::Axis::shard)) ||
           (joins_replicas() && step().group(models::Axis::replica));
  }

  bool drops_gradients() const {
    const Framework& framework = step().parallel.framework;
    return framework.staging == Staging::reused && framework.sharding != Sharding::none && is_last_micro_batch();
  }

  void partition(const Bucket& bucket) {
    for (const models::TensorId tensor : bucket.tensors) step().writer.free(std::exchange(held_[tensor], {}));
    step().writer.touch(Category::buffers, size_of(step().training.reduce) * bucket.elements, reducing_stream());
    if (!std::exchange(has_partition_, true) && step().parallel.options.offload == Offload::none)
      make_room(partition_size(), reducing_stream());
  }

  void launch(const Bucket& bucket) {
    if (drops_gradients()) partition(bucket);
    if (!communicates()) return;
    copy(bucket);
    in_flight_.emplace_back(&bucket, reduce(bucket).done);
  }

  void copy(const Bucket& bucket) {
    if (step().parallel.framework.staging == Staging::in_place) return;
    step().copy(Activity::copy, bucket.name, size_of(step().state.gradient_format) * bucket.elements * 2,
                length(bucket.tensors));
  }

  std::vector<Allocation> held_;
  bool has_partition_ = false;
  std::vector<const Bucket*> waiting_;
  std::vector<std::pair<const Bucket*, ChunkContext::Marker>> in_flight_;
};

}  // namespace

std::unique_ptr<GradientReduction> make_whole_gradients(const ChunkContext& step) {
  return std::make_unique<WholeGradients>(step);
}

}  // namespace steptime::sim
