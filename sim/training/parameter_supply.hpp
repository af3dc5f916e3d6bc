// The mechanisms that have parameters ready when operators need them.
#pragma once

#include <memory>

#include "sim/training/bundles.hpp"
#include "sim/training/step_context.hpp"

namespace steptime {

enum class Direction { forward, backward };

class ParameterSupply {
 public:
  ParameterSupply() = default;
  ParameterSupply(const ParameterSupply&) = delete;
  ParameterSupply& operator=(const ParameterSupply&) = delete;
  virtual ~ParameterSupply() = default;

  virtual void begin_micro_batch(MicroBatch /*micro_batch*/) {}
  virtual void enter_block(int /*block*/, Direction /*direction*/) {}
  virtual void leave_block(int /*block*/, Direction /*direction*/) {}
  virtual void after_update() {}
};

/// Every rank keeps all parameters. If it updates only its shard, one all-gather follows the update.
std::unique_ptr<ParameterSupply> make_resident_parameters(StepContext& step);

/// Each unit is gathered just before use and dropped after it, as in FSDP2 and ZeRO 3.
///
/// On entering a unit, compute waits for its gather, unpacks it if it was staged, and starts the gathers of the next
/// `prefetch` units. In forward, staging lets the host run further ahead: such a gather may start as soon as the unit
/// before this one is unpacked. Source: PyTorch 2.13, torch/distributed/fsdp/_fully_shard.
std::unique_ptr<ParameterSupply> make_gathered_parameters(StepContext& step, const std::vector<Bundle>& units);

}  // namespace steptime
