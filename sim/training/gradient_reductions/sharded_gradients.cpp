// A rank keeps a whole gradient only until it is reduced. A staged bucket is copied into a buffer in the reduce
// format, which must wait for the reduce-scatter before it.
// Sources: PyTorch 2.13, torch/distributed/fsdp; DeepSpeed 0.20.4, runtime/zero/stage_1_and_2.py.
#include <utility>

#include "sim/training/gradient_reduction.hpp"

namespace steptime::sim {
namespace {

class ShardedGradients final : public GradientReduction {
 public:
  explicit ShardedGradients(const ChunkContext& step)
      : GradientReduction(step),
        held_(step.graph.tensors.size()),
        partition_(step.parallel.framework.accumulates_apart ? partition_size() : Bytes()) {}

  void produce(models::TensorId tensor, std::string_view block) override {
    if (held_[tensor].exists()) return accumulate(tensor, held_[tensor].size, block);
    if (is_bucketed() && scatters()) return move_to_bucket(tensor, block);
    // Without staging, a shard group of one rank writes straight into its shard.
    if (is_staged() || step().group(models::Axis::shard)) hold(tensor, step().training.workload.weights);
  }

  void complete(const Bucket& bucket) override {
    if (!scatters()) return widen(bucket);
    ProgramWriter& writer = step().writer;
    retire_last_scatter();
    std::vector<Allocation> whole;
    whole.reserve(bucket.tensors.size());
    for (const models::TensorId tensor : bucket.tensors) whole.push_back(std::exchange(held_[tensor], {}));
    if (is_staged()) {
      const Bytes size = size_of(step().training.reduce) * bucket.elements;
      // Of the frameworks that stage, only FSDP2 holds the collective's input until the next one.
      const Allocation input =
          writer.allocate(Category::buffers, size, is_bucketed() ? reducing_stream() : PoolStream::compute);
      step().copy(Activity::copy, bucket.name, size_of(step().training.workload.weights) * bucket.elements + size);
      free_all(whole);
      if (is_bucketed()) {
        writer.free(input);
      } else if (step().parallel.framework.flattens_units) {
        writer.free_when_done(input);
      } else {
        scatter_inputs_ = {input};
      }
    } else {
      scatter_inputs_ = std::move(whole);
    }

    Reduction reduction = reduce(bucket);
    scattering_ = std::move(reduction.scattered);
    const Bytes shard = size_of(step().state.gradient_format) * (bucket.elements / step().parallel.shard_ranks());
    if (step().parallel.offloads_gradients()) {
      if (!is_first_micro_batch() && step().parallel.options.gradient_sync != GradientSync::last)
        reduction.done = add_to_offloaded(bucket, shard, std::move(reduction.done));
      reduction.done = step().transfer(CopyDirection::to_host, bucket.name, shard, reduction.done,
                                       shard * (step().parallel.shard_ranks() - 1));
    } else {
      keep_shard(shard);
    }
    in_flight_.insert(in_flight_.end(), reduction.done.begin(), reduction.done.end());
  }

 protected:
  void finish_reductions() override {
    retire_last_scatter();
    step().writer.wait(std::exchange(in_flight_, {}));
    has_partition_ = false;
    if (!second_shard_.exists()) return;
    step().copy(Activity::copy, "second shard", step().state.gradients * 3);
    step().writer.free(std::exchange(second_shard_, {}));
  }

 private:
  /// Whether gradients are copied to a buffer. FSDP units are packed even on a lone rank, but gradient buckets are not.
  bool is_staged() const {
    return step().parallel.framework.makes_copies() &&
           (step().parallel.has_units() || step().group(models::data_parallel));
  }

  bool is_bucketed() const { return step().parallel.framework.staging == Staging::reused; }

  /// FSDP keeps each unit's shard apart. DeepSpeed's stage 2 fills a new partition in each backward pass.
  void keep_shard(Bytes shard) {
    const bool is_first = is_first_micro_batch() || step().parallel.options.gradient_sync == GradientSync::last;
    if (!step().parallel.framework.accumulates_apart) {
      if (is_first) make_room(shard, PoolStream::reduce);
    } else if (!std::exchange(has_partition_, true)) {
      if (is_first) return make_room(partition_, reducing_stream());
      second_shard_ = step().writer.allocate(Category::gradients, partition_, reducing_stream());
    }
  }

  void hold(models::TensorId tensor, NumberFormat format) {
    step().writer.free(
        std::exchange(held_[tensor], step().writer.allocate(Category::gradients, size_in(format, tensor))));
  }

  void move_to_bucket(models::TensorId tensor, std::string_view block) {
    const Allocation gradient =
        step().writer.allocate(Category::gradients, size_in(step().training.workload.weights, tensor));
    open_buckets();
    if (is_staged()) step().copy(Activity::copy, block, size_in(step().training.workload.weights, tensor) * 2);
    step().writer.free(gradient);
  }

  /// Gradients that wait for a later micro-batch are summed in the reduce format.
  void widen(const Bucket& bucket) {
    const NumberFormat format = step().training.reduce;
    if (!is_first_micro_batch() || !is_staged() || format == step().training.workload.weights) return;
    for (const models::TensorId tensor : bucket.tensors) {
      step().copy(Activity::copy, bucket.name, held_[tensor].size + size_in(format, tensor));
      hold(tensor, format);
    }
  }

  /// Adds a later micro-batch's shard to the one on the host. FSDP adds on the CPU, and DeepSpeed brings
  /// the sum so far back to the GPU.
  ChunkContext::Marker add_to_offloaded(const Bucket& bucket, Bytes shard, ChunkContext::Marker reduced) {
    if (!step().parallel.has_units())
      return step().transfer(CopyDirection::to_gpu, bucket.name, shard, std::move(reduced));
    step().writer.compute(Activity::other, {}, {}, step().times.host_streaming_time(shard * 3));
    return reduced;
  }

  void retire_last_scatter() {
    if (is_staged()) step().writer.wait(std::exchange(scattering_, {}));
    free_all(scatter_inputs_);
  }

  /// The unsharded gradient that this rank holds for each tensor.
  std::vector<Allocation> held_;
  Bytes partition_;
  bool has_partition_ = false;
  ChunkContext::Marker scattering_;
  std::vector<Allocation> scatter_inputs_;
  ChunkContext::Marker in_flight_;
  Allocation second_shard_;
};

}  // namespace

std::unique_ptr<GradientReduction> make_sharded_gradients(const ChunkContext& step) {
  return std::make_unique<ShardedGradients>(step);
}

}  // namespace steptime::sim
