// The mechanisms that have parameters ready when operators need them.
#pragma once

#include <memory>

#include "sim/training/bundles.hpp"
#include "sim/training/step_context.hpp"

namespace steptime {

class ParameterSupply {
 public:
  ParameterSupply() = default;
  ParameterSupply(const ParameterSupply&) = delete;
  ParameterSupply& operator=(const ParameterSupply&) = delete;
  virtual ~ParameterSupply() = default;

  /// What it holds between steps, besides the model state.
  virtual Bytes resident() const { return {}; }

  virtual void begin_step() {}
  virtual void begin_pass(const Pass& /*pass*/) {}
  virtual void enter_block(int /*block*/) {}
  /// The next operator reads these.
  virtual void use(const std::vector<TensorId>& /*tensors*/) {}
  virtual void leave_block(int /*block*/) {}
  virtual void end_pass() {}
  virtual void after_update() {}
};

/// Every rank keeps all parameters. If it updates only its shard, one all-gather follows the update; or with
/// `overlap_gather`, the next step begins by requesting every bucket, and waits for each where it is first used.
std::unique_ptr<ParameterSupply> make_resident_parameters(const StepContext& step, const std::vector<Bundle>& buckets);

/// Each unit is gathered just before use and dropped after it, as in FSDP and ZeRO 3.
///
/// On entering a unit, compute waits for its gather, unpacks it if it must, and starts the gathers of the next
/// `prefetch` units. In forward, unpacking lets the host run further ahead: such a gather may start as soon as the unit
/// before this one is unpacked. Source: PyTorch 2.13, torch/distributed/fsdp.
std::unique_ptr<ParameterSupply> make_gathered_parameters(const StepContext& step, const std::vector<Bundle>& units);

/// Each operator's parameters are fetched just before use, as in DeepSpeed's stage 3.
///
/// Once they have arrived, one more gather takes the next whole tensors, up to the prefetch size and the limit on live
/// elements. A tensor is dropped after use unless it is small or is soon needed again. With a reshard group (hpZ) it
/// leaves a second shard there, from which it is gathered for the rest of the step.
/// Source: DeepSpeed 0.19.6, runtime/zero/partitioned_param_coordinator.py.
std::unique_ptr<ParameterSupply> make_fetched_parameters(const StepContext& step, const Passes& passes);

}  // namespace steptime
