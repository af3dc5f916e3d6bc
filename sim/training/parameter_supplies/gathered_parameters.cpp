// Each FSDP unit is gathered just before use and dropped after it, as in FSDP and ZeRO 3.
//
// On entering a unit, compute waits for its gather, unpacks it if it must, and starts the gathers of the next
// `prefetch` units. In forward, unpacking lets the host run further ahead: such a gather may start as soon as the unit
// before this one is unpacked. Source: PyTorch 2.13, torch/distributed/fsdp.
#include <algorithm>
#include <utility>

#include "sim/training/parameter_supply.hpp"

namespace steptime::sim {
namespace {

class GatheredParameters final : public ParameterSupply {
 public:
  GatheredParameters(const ChunkContext& step, const std::vector<Bucket>& buckets) : step_(step), writer_(step.writer) {
    for (const Bucket& bucket : buckets)
      units_.push_back(
          {&bucket, padded_size(step.graph, bucket.tensors, step.parallel, step.training.workload.weights)});
    for (Unit& unit : units_) {
      forward_order_.push_back(&unit);
      if (!step.parallel.framework.unpacks_gathers) continue;
      std::vector<Count> sizes;
      for (const models::TensorId id : unit.bucket->tensors) {
        const models::Tensor& tensor = step.graph.tensors[id];
        sizes.push_back(tensor.size_in(step.training.workload.weights, tensor.elements()).count());
      }
      unit.tensors = writer_.split_like(std::move(sizes));
    }
    // In both directions a unit is entered before those that it encloses.
    backward_order_ = forward_order_;
    std::ranges::stable_sort(backward_order_, std::greater(),
                             [](const Unit* unit) { return unit->bucket->last_block; });
  }

  void begin_pass(const Pass& pass) override {
    walk_ = {pass};
    if (pass.direction == Direction::forward) last_unpacked_ = writer_.here();
  }

  void resume(Direction direction) override {
    if (walk_.pass.direction != direction) std::swap(walk_, paused_);
  }

  void enter_block(int block) override {
    const std::vector<Unit*>& order = is_forward() ? forward_order_ : backward_order_;
    if (walk_.entered == length(order)) return;
    Unit& unit = *order[walk_.entered];
    if ((is_forward() ? unit.bucket->first_block : unit.bucket->last_block) != block) return;
    run_hooks(*unit.bucket);
    make_whole(unit);
    walk_.open.push_back(&unit);
    ++walk_.entered;
    const ChunkContext::Marker earlier = std::exchange(last_unpacked_, writer_.here());
    prefetch_after_ = is_forward() && step_.parallel.framework.unpacks_gathers ? earlier : last_unpacked_;
  }

  bool prefetch() override {
    if (!prefetch_after_) return false;
    const std::vector<Unit*>& order = is_forward() ? forward_order_ : backward_order_;
    const int count = is_forward() || step_.parallel.options.backward_prefetch ? step_.parallel.options.prefetch : 0;
    for (int ahead = walk_.entered; ahead < std::min(length(order), walk_.entered + count); ++ahead)
      gather(*order[ahead], *prefetch_after_);
    prefetch_after_.reset();
    return true;
  }

  void leave_block(int block) override {
    const Direction direction = walk_.pass.direction;
    const Parallelism& parallel = step_.parallel;
    std::erase_if(walk_.open, [&](Unit* unit) {
      const Bucket& bucket = *unit->bucket;
      if ((direction == Direction::forward ? bucket.last_block : bucket.first_block) != block) return false;
      if (direction == Direction::backward) {
        if (parallel.options.reshard_after_backward || walk_.pass.is_last_micro_batch)
          reshard(*unit, parallel.shard_ranks());
      } else if (bucket.is_layer) {
        if (parallel.reshard_ranks()) reshard(*unit, *parallel.reshard_ranks());
      } else if (parallel.options.reshard_root) {
        reshard(*unit, parallel.shard_ranks());
      }
      return true;
    });
  }

 private:
  enum class Presence { sharded, arriving, whole };

  struct Unit {
    const Bucket* bucket;
    Bytes size;
    /// How an unpacked unit is divided.
    SplitId tensors = one_tensor;
    Presence presence = Presence::sharded;
    /// The shard that the unit keeps while it is split over a group smaller than the shard group.
    Allocation second_shard;
    Allocation whole;
    ChunkContext::Marker arrival;
  };

  /// How far a pass has come: the count of units that it has entered, and those that it has not yet left.
  struct Walk {
    Pass pass;
    int entered = 0;
    std::vector<Unit*> open;
  };

  bool is_forward() const { return walk_.pass.direction == Direction::forward; }

  /// Whether a gathered unit needs memory of its own. A lone rank without copies or offload uses its shard in place.
  bool takes_room() const {
    return step_.parallel.framework.makes_copies() || step_.group(models::Axis::shard) ||
           step_.parallel.options.offload == Offload::all;
  }

  void run_hooks(const Bucket& unit) const {
    if (unit.tensors.empty()) return;
    const HostCosts& costs = step_.parallel.framework.host_costs;
    const bool wraps_adapters = step_.parallel.framework.wraps_adapters_apart;
    const int units = 1 + (wraps_adapters ? length(trainable_among(step_.graph, unit.tensors)) : 0);
    step_.run_hooks(costs.unit * units + costs.unit_tensor * length(unit.tensors));
  }

  void gather(Unit& unit, const ChunkContext::Marker& after) {
    if (unit.presence != Presence::sharded || unit.bucket->tensors.empty()) return;
    unit.presence = Presence::arriving;
    const Group group =
        unit.second_shard.exists() ? step_.group(models::Axis::reshard) : step_.group(models::Axis::shard);
    if (takes_room()) unit.whole = writer_.allocate(Category::gathered, unit.size, PoolStream::gather);
    unit.arrival =
        step_.communicate(Activity::gather, unit.bucket->name, group, Operation::all_gather, unit.size,
                          unit.second_shard.exists() ? after : step_.bring_shard(unit.bucket->name, unit.size, after));
  }

  void make_whole(Unit& unit) {
    if (unit.presence == Presence::whole || unit.bucket->tensors.empty()) return;
    gather(unit, writer_.here());
    writer_.wait(unit.arrival);
    unit.presence = Presence::whole;
    if (step_.parallel.framework.unpacks_gathers) {
      const Allocation unpacked = writer_.allocate(Category::gathered, unit.size, PoolStream::compute, unit.tensors);
      step_.copy(Activity::copy, unit.bucket->name, unit.size * 2);
      writer_.free(std::exchange(unit.whole, unpacked));
    }
    writer_.free(std::exchange(unit.second_shard, {}));
  }

  void reshard(Unit& unit, int ranks) {
    if (std::ranges::count(paused_.open, &unit) > 0) return;
    unit.presence = Presence::sharded;
    if (ranks < step_.parallel.shard_ranks())
      unit.second_shard = writer_.allocate(Category::gathered, unit.size / ranks);
    if (!step_.parallel.framework.flattens_units) return writer_.free(std::exchange(unit.whole, {}));
    // FSDP1 leaves the wait for compute to the allocator, and its rate limiter lets one such free be outstanding.
    writer_.free_when_done(std::exchange(unit.whole, {}));
    writer_.limit_lead(1);
  }

  const ChunkContext& step_;
  ProgramWriter& writer_;
  std::vector<Unit> units_;
  std::vector<Unit*> forward_order_;
  std::vector<Unit*> backward_order_;
  Walk walk_;
  /// The pass in the other direction, which is under way too if the two are paired.
  Walk paused_{{Direction::backward}};
  ChunkContext::Marker last_unpacked_;
  /// What the next gathers wait for. It is set from entering a unit until they are issued.
  std::optional<ChunkContext::Marker> prefetch_after_;
};

}  // namespace

std::unique_ptr<ParameterSupply> make_gathered_parameters(const ChunkContext& step, const Passes& /*passes*/,
                                                          const std::vector<Bucket>& units) {
  return std::make_unique<GatheredParameters>(step, units);
}

}  // namespace steptime::sim
