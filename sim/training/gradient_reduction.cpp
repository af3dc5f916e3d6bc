#include "sim/training/gradient_reduction.hpp"

#include <utility>

namespace steptime {

Bytes GradientReduction::reused_buffer() const {
  if (step_.policy.staging != Staging::reused || !step_.groups.data) return {};
  return step_.policy.buckets.cap(step_.state.gradient_format).value_or(Bytes());
}

Bytes GradientReduction::resident() const {
  if (step_.policy.staging == Staging::mirror && step_.groups.data) return step_.state.gradients;
  return step_.policy.keeps_gradients ? reused_buffer() : Bytes();
}

void GradientReduction::begin_backward(const Pass& pass) {
  pass_ = pass;
  if (step_.policy.keeps_gradients) return;
  // With overlap, one fills while the other is in flight.
  backward_buffers_ = reused_buffer() * (step_.policy.overlap ? 2 : 1);
  step_.writer.allocate(Category::buffers, backward_buffers_);
}

void GradientReduction::end_backward() {
  finish_reductions();
  step_.writer.free(Category::buffers, std::exchange(backward_buffers_, {}));
}

GradientReduction::Reduction GradientReduction::reduce(const Bundle& bundle) {
  const Bytes size = size_of(step_.training.reduce) * bundle.elements;
  if (step_.policy.summation == Summation::all_reduce) {
    const StepContext::Marker done =
        step_.communicate(Activity::reduce, bundle.name, joins_replicas() ? step_.groups.data : step_.groups.shard,
                          Operation::all_reduce, size, step_.writer.here());
    return {done, done};
  }
  Reduction reduction;
  reduction.scattered = step_.communicate(Activity::reduce, bundle.name, step_.groups.shard, Operation::reduce_scatter,
                                          size, step_.writer.here());
  reduction.done =
      step_.communicate(Activity::reduce, bundle.name, joins_replicas() ? step_.groups.replicas : std::nullopt,
                        Operation::all_reduce, size / step_.policy.shard_group, reduction.scattered);
  return reduction;
}

void GradientReduction::make_room(Bytes size) {
  if (step_.policy.keeps_gradients) return;
  step_.writer.allocate(Category::gradients, size);
  allocated_ += size;
}

void GradientReduction::accumulate(TensorId tensor, Bytes held, std::string_view block) {
  if (!step_.policy.makes_copies()) return;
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
    const Bytes size = size_in(step().state.gradient_format, tensor);
    if (step().policy.staging == Staging::in_place) {
      // Fused products add to the buffer themselves.
      if (step().training.workload.fusion != Fusion::fused) accumulate(tensor, size, block);
    } else if (!is_first_micro_batch()) {
      accumulate(tensor, size, block);
    } else {
      make_room(size);
    }
  }

  void complete(const Bundle& bundle) override {
    if (!(scatters() && step().groups.shard) && !(joins_replicas() && step().groups.replicas)) return;
    step().policy.overlap ? launch(bundle) : waiting_.push_back(&bundle);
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
    if (step().policy.staging == Staging::in_place) return;
    step().copy(Activity::copy, bundle.name, size_of(step().state.gradient_format) * bundle.elements * 2,
                length(bundle.tensors));
  }

  std::vector<const Bundle*> waiting_;
  std::vector<std::pair<const Bundle*, StepContext::Marker>> in_flight_;
};

class ShardedGradients final : public GradientReduction {
 public:
  explicit ShardedGradients(const StepContext& step) : GradientReduction(step), held_(step.graph.tensors.size()) {}

  void produce(TensorId tensor, std::string_view block) override {
    if (held_[tensor] > Bytes()) return accumulate(tensor, held_[tensor], block);
    if (step().policy.staging == Staging::reused && is_staged() && scatters()) return move_to_bucket(tensor, block);
    // Unstaged, a lone rank writes straight into its shard.
    if (is_staged() || step().groups.shard) hold(tensor, step().training.workload.weights);
  }

  void complete(const Bundle& bundle) override {
    if (!scatters()) return widen(bundle);
    ProgramWriter& writer = step().writer;
    retire_last_scatter();
    Bytes whole;
    for (const TensorId tensor : bundle.tensors) whole += std::exchange(held_[tensor], {});
    if (is_staged()) {
      scattering_size_ = size_of(step().training.reduce) * bundle.elements;
      writer.allocate(Category::buffers, scattering_size_);
      step().copy(Activity::copy, bundle.name,
                  size_of(step().training.workload.weights) * bundle.elements + scattering_size_);
      writer.free(Category::gradients, whole);
    } else {
      scattering_size_ = whole;
    }

    Reduction reduction = reduce(bundle);
    scattering_ = std::move(reduction.scattered);
    const Bytes shard = size_of(step().state.gradient_format) * (bundle.elements / step().policy.shard_group);
    if (step().policy.offloads_gradients()) {
      reduction.done = step().transfer(Way::to_host, bundle.name, shard, reduction.done);
    } else if (is_first_micro_batch() || step().policy.gradient_sync == GradientSync::last) {
      make_room(shard);
    }
    in_flight_.insert(in_flight_.end(), reduction.done.begin(), reduction.done.end());
  }

  void finish_reductions() override {
    retire_last_scatter();
    step().writer.wait(std::exchange(in_flight_, {}));
  }

 private:
  /// Units are packed even on a lone rank, but it has no buckets.
  bool is_staged() const { return step().policy.makes_copies() && (step().policy.has_units() || step().groups.data); }

  void hold(TensorId tensor, NumberFormat format) {
    const Bytes size = size_in(format, tensor);
    step().writer.allocate(Category::gradients, size);
    step().writer.free(Category::gradients, std::exchange(held_[tensor], size));
  }

  void move_to_bucket(TensorId tensor, std::string_view block) {
    const Bytes size = size_in(step().training.workload.weights, tensor);
    step().writer.allocate(Category::gradients, size);
    step().copy(Activity::copy, block, size * 2);
    step().writer.free(Category::gradients, size);
  }

  /// Gradients that wait for a later micro-batch are summed in the reduce format.
  void widen(const Bundle& bundle) {
    const NumberFormat format = step().training.reduce;
    if (!is_first_micro_batch() || !is_staged() || format == step().training.workload.weights) return;
    for (const TensorId tensor : bundle.tensors) {
      step().copy(Activity::copy, bundle.name, held_[tensor] + size_in(format, tensor));
      hold(tensor, format);
    }
  }

  void retire_last_scatter() {
    const bool staged = is_staged();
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

std::unique_ptr<GradientReduction> make_whole_gradients(const StepContext& step) {
  return std::make_unique<WholeGradients>(step);
}

std::unique_ptr<GradientReduction> make_sharded_gradients(const StepContext& step) {
  return std::make_unique<ShardedGradients>(step);
}

}  // namespace steptime
