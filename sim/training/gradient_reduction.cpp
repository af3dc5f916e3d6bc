#include "sim/training/gradient_reduction.hpp"

#include <utility>

namespace steptime {

GradientReduction::Reduction GradientReduction::reduce(const Bundle& bundle) {
  const Bytes size = size_of(step_.training.reduce) * bundle.elements;
  Reduction reduction;
  reduction.scattered = step_.communicate(Activity::reduce, bundle.name, step_.groups.shard, Operation::reduce_scatter,
                                          size, step_.writer.here());
  reduction.done =
      step_.communicate(Activity::reduce, bundle.name, joins_replicas() ? step_.groups.replicas : std::nullopt,
                        Operation::all_reduce, size / step_.policy.shard_group, reduction.scattered);
  return reduction;
}

void GradientReduction::accumulate(TensorId tensor, Bytes held, std::string_view block) {
  if (!step_.policy.staged) return;
  const Bytes fresh = size_in(step_.training.workload.weights, tensor);
  step_.writer.allocate(Category::gradients, fresh);
  step_.copy(Activity::backward, block, fresh + held * 2);
  step_.writer.free(Category::gradients, fresh);
}

namespace {

class WholeGradients final : public GradientReduction {
 public:
  using GradientReduction::GradientReduction;

  void produce(TensorId tensor, std::string_view block) override {
    const Bytes size = size_in(step().state.format, tensor);
    if (!micro_batch().is_first) {
      accumulate(tensor, size, block);
    } else if (!step().state.gradients_persist) {
      step().writer.allocate(Category::gradients, size);
    }
  }

  void complete(const Bundle& bundle) override {
    if (!(scatters() && step().groups.shard) && !(joins_replicas() && step().groups.replicas)) return;
    copy(bundle);
    in_flight_.emplace_back(&bundle, reduce(bundle).done);
  }

  void end_backward() override {
    for (const auto& [bundle, done] : std::exchange(in_flight_, {})) {
      step().writer.wait(done);
      copy(*bundle);
    }
  }

 private:
  void copy(const Bundle& bundle) {
    step().copy(Activity::copy, bundle.name, size_of(step().state.format) * bundle.elements * 2,
                length(bundle.tensors));
  }

  std::vector<std::pair<const Bundle*, StepContext::Marker>> in_flight_;
};

class ShardedGradients final : public GradientReduction {
 public:
  explicit ShardedGradients(StepContext& step) : GradientReduction(step), held_(step.graph.tensors.size()) {}

  void produce(TensorId tensor, std::string_view block) override {
    if (held_[tensor] > Bytes()) return accumulate(tensor, held_[tensor], block);
    // Unstaged, a lone rank writes straight into its shard.
    if (step().policy.staged || step().groups.shard) hold(tensor, step().training.workload.weights);
  }

  void complete(const Bundle& bundle) override {
    if (!scatters()) return widen(bundle);
    ProgramWriter& writer = step().writer;
    retire_last_scatter();
    Bytes whole;
    for (const TensorId tensor : bundle.tensors) whole += std::exchange(held_[tensor], {});
    if (step().policy.staged) {
      scattering_size_ = size_of(step().training.reduce) * bundle.elements;
      writer.allocate(Category::buffers, scattering_size_);
      step().copy(Activity::copy, bundle.name, whole + scattering_size_);
      writer.free(Category::gradients, whole);
    } else {
      scattering_size_ = whole;
    }

    Reduction reduction = reduce(bundle);
    scattering_ = std::move(reduction.scattered);
    in_flight_.insert(in_flight_.end(), reduction.done.begin(), reduction.done.end());
    const bool has_shard = step().state.gradients_persist ||
                           (!micro_batch().is_first && step().policy.gradient_sync != GradientSync::last);
    if (!has_shard) {
      writer.allocate(Category::gradients,
                      size_of(step().state.format) * (bundle.elements / step().policy.shard_group));
    }
  }

  void end_backward() override {
    retire_last_scatter();
    step().writer.wait(std::exchange(in_flight_, {}));
  }

 private:
  void hold(TensorId tensor, NumberFormat format) {
    const Bytes size = size_in(format, tensor);
    step().writer.allocate(Category::gradients, size);
    step().writer.free(Category::gradients, std::exchange(held_[tensor], size));
  }

  /// Gradients that wait for a later micro-batch are summed in the reduce format.
  void widen(const Bundle& bundle) {
    const NumberFormat format = step().training.reduce;
    if (!micro_batch().is_first || !step().policy.staged || format == step().training.workload.weights) return;
    for (const TensorId tensor : bundle.tensors) {
      step().copy(Activity::copy, bundle.name, held_[tensor] + size_in(format, tensor));
      hold(tensor, format);
    }
  }

  void retire_last_scatter() {
    const bool staged = step().policy.staged;
    if (staged) step().writer.wait(std::exchange(scattering_, {}));
    step().writer.free(staged ? Category::buffers : Category::gradients, std::exchange(scattering_size_, {}));
  }

  /// By tensor, the whole gradient that this rank holds.
  std::vector<Bytes> held_;
  StepContext::Marker scattering_;
  Bytes scattering_size_;
  StepContext::Marker in_flight_;
};

}  // namespace

std::unique_ptr<GradientReduction> make_whole_gradients(StepContext& step) {
  return std::make_unique<WholeGradients>(step);
}

std::unique_ptr<GradientReduction> make_sharded_gradients(StepContext& step) {
  return std::make_unique<ShardedGradients>(step);
}

}  // namespace steptime
