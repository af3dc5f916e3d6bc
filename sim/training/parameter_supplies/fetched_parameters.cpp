// Each operator's parameters are fetched just before use, as in DeepSpeed's stage 3.
//
// Once they have arrived, one more gather takes the next whole tensors, up to the prefetch size and the limit on live
// elements. Forward's last prefetches run on into backward. A tensor is dropped after use unless it is small or is soon
// needed again. With a reshard group (hpZ) it leaves a second shard there, from which it is gathered for the rest of
// the step. Source: DeepSpeed 0.19.6, runtime/zero/partitioned_param_coordinator.py.
#include <algorithm>
#include <utility>

#include "sim/training/parameter_supply.hpp"

namespace steptime::sim {
namespace {

/// The host waits before it gets more fetches than this ahead of the GPU.
constexpr int fetches_in_flight = 2;

class FetchedParameters final : public ParameterSupply {
 public:
  FetchedParameters(const ChunkContext& step, const Passes& passes)
      : step_(step), limits_(step.parallel.options.fetching), states_(step.graph.tensors.size()) {
    for (const auto& block : passes.forward) record(block);
    first_backward_ = length(uses_);
    for (auto block = passes.backward.rbegin(); block != passes.backward.rend(); ++block) record(*block);
    mark_reuse();
    for (models::TensorId tensor = 0; tensor < length(states_); ++tensor) {
      states_[tensor].is_whole = is_persistent(tensor);
      if (is_persistent(tensor) && is_ever_absent()) persistent_ += size(tensor);
    }
  }

  Bytes resident() const override { return persistent_; }

  void begin_pass(const Pass& pass) override {
    const bool follows_forward = pass.direction == Direction::backward && next_ == first_backward_;
    next_ = pass.direction == Direction::forward ? 0 : first_backward_;
    if (!follows_forward) prefetched_ = next_;
  }

  void use(const std::vector<models::TensorId>& tensors) override {
    release();
    step_.writer.limit_lead(fetches_in_flight);
    fetch(tensors, "parameters");
    for (const models::TensorId tensor : tensors) step_.writer.wait(std::exchange(states_[tensor].arrival, {}));
    open_ = &uses_[next_++];
    fetch_ahead();
  }

  void end_pass() override { release(); }

  void after_update() override {
    for (models::TensorId tensor = 0; tensor < length(states_); ++tensor) {
      if (states_[tensor].is_whole && !is_persistent(tensor)) drop(tensor);
      step_.writer.free(std::exchange(states_[tensor].second_shard, {}));
    }
    if (persistent_ > Bytes())
      step_.block_on(Activity::gather, "persistent parameters", step_.group(models::Axis::shard), Operation::all_gather,
                     persistent_);
  }

 private:
  struct State {
    /// The tensor has been gathered, or its all-gather has been issued.
    bool is_whole = false;
    ChunkContext::Marker arrival;
    Allocation whole;
    Allocation second_shard;
  };

  struct Use {
    const std::vector<models::TensorId>* tensors;
    std::vector<models::TensorId> dropped_after;
  };

  Count elements(models::TensorId tensor) const {
    return round_up(step_.graph.tensors[tensor].elements(), step_.parallel.shard_ranks());
  }
  Bytes size(models::TensorId tensor) const {
    return step_.graph.tensors[tensor].size_in(step_.training.workload.weights, elements(tensor));
  }
  bool is_ever_absent() const {
    return step_.group(models::Axis::shard) || step_.parallel.options.offload == Offload::all;
  }
  bool is_persistent(models::TensorId tensor) const {
    return !is_ever_absent() || step_.graph.tensors[tensor].elements() <= limits_.persistent;
  }

  void record(const std::vector<Segment>& segments) {
    for (const Segment& segment : segments) {
      if (!segment.parameters.empty()) uses_.push_back({&segment.parameters});
    }
  }

  void mark_reuse() {
    // For each tensor, the elements that are used from its next use to the end of backward.
    std::vector<std::optional<Count>> from_next_use(states_.size());
    Count later = 0;
    for (auto use = uses_.rbegin(); use != uses_.rend(); ++use) {
      for (const models::TensorId tensor : *use->tensors) {
        const bool is_reused = from_next_use[tensor] && later - *from_next_use[tensor] < limits_.reuse_distance;
        if (!is_reused && !is_persistent(tensor)) use->dropped_after.push_back(tensor);
      }
      for (const models::TensorId tensor : *use->tensors) later += elements(tensor);
      for (const models::TensorId tensor : *use->tensors) from_next_use[tensor] = later;
    }
  }

  void fetch(const std::vector<models::TensorId>& tensors, std::string_view subject) {
    for (const bool is_near : {false, true}) {
      const Group group = step_.group(is_near ? models::Axis::reshard : models::Axis::shard);
      std::vector<models::TensorId> missing;
      Bytes total;
      for (const models::TensorId tensor : tensors) {
        State& state = states_[tensor];
        if (state.is_whole || state.second_shard.exists() != is_near) continue;
        state.is_whole = true;
        state.whole = step_.writer.allocate(Category::gathered, size(tensor),
                                            step_.parallel.options.overlap ? PoolStream::gather : PoolStream::compute);
        missing.push_back(tensor);
        total += size(tensor);
        live_ += elements(tensor);
      }
      if (missing.empty()) continue;
      const ChunkContext::Marker arrival =
          step_.communicate(Activity::gather, subject, group, Operation::all_gather, total,
                            is_near ? step_.writer.here() : step_.bring_shard(subject, total, step_.writer.here()));
      for (const models::TensorId tensor : missing) states_[tensor].arrival = arrival;
    }
  }

  void fetch_ahead() {
    Count room = std::min(limits_.prefetch, limits_.max_live - live_);
    std::vector<models::TensorId> wanted;
    for (prefetched_ = std::max(prefetched_, next_); prefetched_ < length(uses_) && room > 0; ++prefetched_) {
      for (const models::TensorId tensor : *uses_[prefetched_].tensors) {
        if (states_[tensor].is_whole) continue;
        wanted.push_back(tensor);
        room -= elements(tensor);
      }
    }
    fetch(wanted, "prefetch");
  }

  void release() {
    if (open_ == nullptr) return;
    for (const models::TensorId tensor : std::exchange(open_, nullptr)->dropped_after) {
      State& state = states_[tensor];
      const int ranks = step_.parallel.reshard_ranks().value_or(step_.parallel.shard_ranks());
      if (ranks < step_.parallel.shard_ranks() && !state.second_shard.exists())
        state.second_shard = step_.writer.allocate(Category::gathered, size(tensor) / ranks);
      drop(tensor);
    }
  }

  void drop(models::TensorId tensor) {
    states_[tensor].is_whole = false;
    live_ -= elements(tensor);
    step_.writer.free_when_done(std::exchange(states_[tensor].whole, {}));
  }

  const ChunkContext& step_;
  const Fetching& limits_;
  std::vector<State> states_;
  /// The uses of parameters in one micro-batch, in order.
  std::vector<Use> uses_;
  int first_backward_ = 0;
  Bytes persistent_;

  int next_ = 0;
  int prefetched_ = 0;
  const Use* open_ = nullptr;
  Count live_ = 0;
};

}  // namespace

std::unique_ptr<ParameterSupply> make_fetched_parameters(const ChunkContext& step, const Passes& passes,
                                                         const std::vector<Bucket>& /*buckets*/) {
  return std::make_unique<FetchedParameters>(step, passes);
}

}  // namespace steptime::sim
