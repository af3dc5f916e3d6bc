// Every rank keeps all parameters. If it updates only its shard, one all-gather follows the update; or with
// `overlap_gather`, the next step begins by requesting every bucket, and waits for each where it is first used.
// Sources: DeepSpeed 0.19.6, runtime/zero/stage_1_and_2.py; Megatron-Core 0.20, core/distributed.
#include <utility>

#include "sim/training/parameter_supply.hpp"

namespace steptime::sim {
namespace {

class ResidentParameters final : public ParameterSupply {
 public:
  ResidentParameters(const ChunkContext& step, const std::vector<Bucket>& buckets)
      : step_(step), buckets_(buckets), bucket_of_(step.graph.tensors.size()), arrivals_(buckets.size()) {
    for (int index = 0; index < length(buckets); ++index) {
      for (const models::TensorId tensor : buckets[index].tensors) bucket_of_[tensor] = index;
    }
  }

  void begin_step() override {
    if (!step_.parallel.options.overlap_gather || !step_.group(models::Axis::shard)) return;
    // Buckets are in backward's order.
    for (int index = length(buckets_) - 1; index >= 0; --index) {
      arrivals_[index] = step_.issue(Activity::gather, buckets_[index].name, step_.group(models::Axis::shard),
                                     Operation::all_gather, size_of(step_.state.format) * buckets_[index].elements, {});
    }
  }

  void begin_pass(const Pass& pass) override {
    const bool follows_reduction =
        pass.is_first_micro_batch || step_.parallel.options.gradient_sync == GradientSync::every;
    if (!step_.parallel.framework.broadcast_buffers || !follows_reduction || pass.direction == Direction::backward)
      return;
    const Bytes floats =
        step_.graph.float_buffers / size_of(NumberFormat::fp32).count() * size_of(step_.state.format).count();
    for (const Bytes size : {floats, step_.graph.integer_buffers}) {
      if (size > Bytes())
        step_.block_on(Activity::other, "buffers", step_.group(models::data_parallel), Operation::broadcast, size);
    }
  }

  void use(const std::vector<models::TensorId>& tensors) override {
    for (const models::TensorId tensor : tensors) {
      if (!step_.graph.tensors[tensor].is_frozen) step_.writer.wait(std::exchange(arrivals_[bucket_of_[tensor]], {}));
    }
  }

  void after_update() override {
    if (step_.parallel.options.overlap_gather || step_.state.owned == 0) return;
    step_.block_on(Activity::gather, "updated parameters", step_.group(models::Axis::shard), Operation::all_gather,
                   size_of(step_.state.format) * step_.state.owned * step_.parallel.shard_ranks());
  }

 private:
  const ChunkContext& step_;
  const std::vector<Bucket>& buckets_;
  std::vector<int> bucket_of_;
  std::vector<ChunkContext::Marker> arrivals_;
};

}  // namespace

std::unique_ptr<ParameterSupply> make_resident_parameters(const ChunkContext& step, const Passes& /*passes*/,
                                                          const std::vector<Bucket>& buckets) {
  return std::make_unique<ResidentParameters>(step, buckets);
}

}  // namespace steptime::sim
