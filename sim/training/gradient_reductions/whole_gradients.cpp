// Every rank keeps all gradients. Unless they are summed in place, each bucket is copied to a buffer and back. Without
// overlap, the buckets wait for the end of backward.
// Sources: PyTorch 2.13, torch/csrc/distributed/c10d/reducer.cpp; Megatron-Core 0.20, core/distributed.
#include <utility>

#include "sim/training/gradient_reduction.hpp"

namespace steptime {
namespace {

class WholeGradients final : public GradientReduction {
 public:
  using GradientReduction::GradientReduction;

  void produce(TensorId tensor, std::string_view block) override {
    const Bytes size = size_in(step().state.gradient_format, tensor);
    if (step().policy.framework.staging == Staging::in_place) {
      // Fused products add to the buffer themselves.
      if (step().training.workload.fusion != Fusion::fused) accumulate(tensor, size, block);
    } else if (!is_first_micro_batch()) {
      accumulate(tensor, size, block);
    } else {
      make_room(size);
    }
  }

  void complete(const Bundle& bundle) override {
    if (!(scatters() && step().group(Axis::shard)) && !(joins_replicas() && step().group(Axis::replica))) return;
    if (step().policy.options.overlap) return launch(bundle);
    waiting_.push_back(&bundle);
  }

  void finish_reductions() override {
    for (const Bundle* bundle : std::exchange(waiting_, {})) launch(*bundle);
    for (const auto& [bundle, done] : std::exchange(in_flight_, {})) {
      step().writer.wait(done);
      copy(*bundle);
    }
  }

 private:
  void launch(const Bundle& bundle) {
    copy(bundle);
    in_flight_.emplace_back(&bundle, reduce(bundle).done);
  }

  void copy(const Bundle& bundle) {
    if (step().policy.framework.staging == Staging::in_place) return;
    step().copy(Activity::copy, bundle.name, size_of(step().state.gradient_format) * bundle.elements * 2,
                length(bundle.tensors));
  }

  std::vector<const Bundle*> waiting_;
  std::vector<std::pair<const Bundle*, StepContext::Marker>> in_flight_;
};

}  // namespace

std::unique_ptr<GradientReduction> make_whole_gradients(const StepContext& step) {
  return std::make_unique<WholeGradients>(step);
}

}  // namespace steptime
