// What steptime-validate measures. Every rank calls one of these at once, with the same arguments.
#pragma once

#include "validate/runner/site.hpp"
#include "validate/runner/timing.hpp"

namespace steptime::validate {

/// One timed result whose data passed its check.
struct Observation {
  std::string subject;
  /// The size or shape that was measured, as text.
  std::string extent;
  Timing timing;
  std::string remark;
};

class Observer {
 public:
  virtual ~Observer() = default;

  virtual void observe(const Observation& /*observation*/) {}
  virtual void note(const std::string& /*message*/) {}
  /// Receives a finished measurement line.
  virtual void record(const Json& /*line*/) {}
};

struct Experiment {
  Transport& transport;
  const Site& site;
  Observer& observer;
  Effort effort;
};

struct SweepPlan {
  std::vector<Operation> operations;
  Executor executor = Executor::schedule;
  /// The algorithms to run under Executor::schedule. Empty means the scenario's algorithm. Each algorithm skips the
  /// operations that it does not support.
  std::vector<sim::Algorithm> algorithms;
  /// If this is empty, sizes double from 1 KiB until a collective is slow or memory is short.
  std::vector<Bytes> sizes;
};

void measure_collectives(const Experiment& experiment, const SweepPlan& request);

/// Measures the scenario's heaviest matmuls, the memory bandwidth, and the cost of a kernel launch.
void measure_compute(const Experiment& experiment);

/// Measures each GPU's matmul rate, each node's all-reduce, and each node's network against its two neighbours, and
/// records a line for each. Without a `size`, it searches for a size that takes long enough to time well.
void measure_health(const Experiment& experiment, Executor executor, std::optional<Bytes> size);

/// Runs the scenario's Program with real collectives, streams, dependencies and allocations. Compute is a stand-in that
/// would take the predicted time if it ran alone: matmuls on a GPU, and sleep on the host. The scenario's faults are
/// real too. If they hang the step, as predicted, this throws HangError.
void measure_step(const Experiment& experiment, Executor executor);

}  // namespace steptime::validate
