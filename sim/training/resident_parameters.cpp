#include "sim/training/parameter_supply.hpp"

namespace steptime {
namespace {

class ResidentParameters final : public ParameterSupply {
 public:
  explicit ResidentParameters(StepContext& step) : step_(step) {}

  void begin_micro_batch(MicroBatch micro_batch) override {
    const bool follows_reduction = micro_batch.is_first || step_.policy.gradient_sync == GradientSync::every;
    if (!step_.policy.broadcast_buffers || !follows_reduction) return;
    const Bytes floats =
        step_.graph.float_buffers / size_of(NumberFormat::fp32).count() * size_of(step_.state.format).count();
    for (const Bytes size : {floats, step_.graph.integer_buffers}) {
      if (size > Bytes()) block_on(Activity::other, "buffers", step_.groups.replicas, Operation::broadcast, size);
    }
  }

  void after_update() override {
    block_on(Activity::gather, "updated parameters", step_.groups.shard, Operation::all_gather,
             size_of(step_.state.format) * step_.state.owned * step_.policy.shard_group);
  }

 private:
  void block_on(Activity activity, std::string_view subject, std::optional<int> group, Operation operation,
                Bytes size) {
    if (group) step_.writer.wait(step_.communicate(activity, subject, group, operation, size, step_.writer.here()));
  }

  StepContext& step_;
};

}  // namespace

std::unique_ptr<ParameterSupply> make_resident_parameters(StepContext& step) {
  return std::make_unique<ResidentParameters>(step);
}

}  // namespace steptime
