// The mechanisms that have parameters ready when operators need them. Each is a file parameter_supplies/NAME.cpp that
// defines make_NAME, and a framework's preset names one as its `parameter_supply`.
#pragma once

#include <memory>

#include "core/plugin.hpp"
#include "sim/training/buckets.hpp"
#include "sim/training/chunk_context.hpp"

namespace steptime::sim {

class ParameterSupply {
 public:
  ParameterSupply() = default;
  ParameterSupply(const ParameterSupply&) = delete;
  ParameterSupply& operator=(const ParameterSupply&) = delete;
  virtual ~ParameterSupply() = default;

  /// Returns the memory that the supply holds between steps, besides the model state.
  virtual Bytes resident() const { return {}; }

  virtual void begin_step() {}
  virtual void begin_pass(const Pass& /*pass*/) {}
  /// Two paired passes take turns, and the one in this direction goes on.
  virtual void resume(Direction /*direction*/) {}
  /// Enters the next unit, if it begins at this block.
  virtual void enter_block(int /*block*/) {}
  /// Called once every layout has entered its unit. Returns true if one was entered, since another may begin there too.
  virtual bool prefetch() { return false; }
  /// Called just before an operator reads these tensors.
  virtual void use(const std::vector<models::TensorId>& /*tensors*/) {}
  virtual void leave_block(int /*block*/) {}
  virtual void end_pass() {}
  virtual void after_update() {}
};

using SupplyMaker = std::unique_ptr<ParameterSupply>(const ChunkContext&, const Passes&, const std::vector<Bucket>&);
Plugins<SupplyMaker> parameter_supplies();

}  // namespace steptime::sim
