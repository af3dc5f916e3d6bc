// What steptime-validate measures. Every rank calls one of these at once, with the same arguments.
#pragma once

#include "validate/runner/site.hpp"
#include "validate/runner/timing.hpp"

namespace steptime::validate {

/// One result whose data was right.
struct Observation {
  std::string subject;
  /// A size or a shape.
  std::string extent;
  Timing timing;
  std::string remark;
};

class Observer {
 public:
  virtual ~Observer() = default;

  virtual void observe(const Observation& /*observation*/) {}
  virtual void note(const std::string& /*message*/) {}
  /// A finished measurement line.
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
  /// Of the Schedules; without any, the scenario's. An operation that one does not serve is skipped.
  std::vector<sim::Algorithm> algorithms;
  /// Without any, they double from 1 KiB until a collective is slow or memory is short.
  std::vector<Bytes> sizes;
};

void measure_collectives(const Experiment& experiment, const SweepPlan& request);

/// The scenario's heaviest matmuls, the memory's rate, and the cost of a launch.
void measure_compute(const Experiment& experiment);

/// Each GPU's matrix rate, each node's all-reduce, and each node's network against its two neighbours, in a line each.
/// Without a `size`, one is found that takes long enough to time well.
void measure_health(const Experiment& experiment, Executor executor, std::optional<Bytes> size);

/// Runs the scenario's Program: its collectives, streams, dependencies and allocations are real. Its compute is a
/// stand-in that would take the predicted time if it ran alone: matmuls on a GPU, and sleep on the host.
/// Its faults are real too. If they hang it, as predicted, this throws HangError.
void measure_step(const Experiment& experiment, Executor executor);

}  // namespace steptime::validate
