// Every rank keeps all gradients. Unless they are summed in place, each bucket is copied to a buffer and back. Without
// overlap, the buckets wait for the end of backward.
// Sources: PyTorch 2.13, torch/csrc/distributed/c10d/reducer.cpp; Megatron-Core 0.20, core/distributed.
#include <utility>

#include "sim/training/gradient_reduction.hpp"

namespace steptime::sim {
namespace {

class WholeGradients final : public GradientReduction {
 public:
  using GradientReduction::GradientReduction;

  void produce(models::TensorId tensor, std::string_view block) override {
    const Bytes size = size_in(step().state.gradient_format, tensor);
    if (step().parallel.framework.staging == Staging::in_place) {
      if (!step().training.workload.fused_accumulation) accumulate(tensor, size, block);
    } else if (!is_first_micro_batch()) {
      accumulate(tensor, size, block);
    } else {
      make_room(size);
    }
  }

  void complete(const Bucket& bucket) override {
    if (!(scatters() && step().group(models::Axis::shard)) &&
        !(joins_replicas() && step().group(models::Axis::replica)))
      return;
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
  void launch(const Bucket& bucket) {
    copy(bucket);
    in_flight_.emplace_back(&bucket, reduce(bucket).done);
  }

  void copy(const Bucket& bucket) {
    if (step().parallel.framework.staging == Staging::in_place) return;
    step().copy(Activity::copy, bucket.name, size_of(step().state.gradient_format) * bucket.elements * 2,
                length(bucket.tensors));
  }

  std::vector<const Bucket*> waiting_;
  std::vector<std::pair<const Bucket*, ChunkContext::Marker>> in_flight_;
};

}  // namespace

std::unique_ptr<GradientReduction> make_whole_gradients(const ChunkContext& step) {
  return std::make_unique<WholeGradients>(step);
}

}  // namespace steptime::sim
