// Runs one rank's Program, with real collectives, streams and dependencies, and a stand-in for its compute.
#pragma once

#include <map>
#include <optional>

#include "sim/engine/noise.hpp"
#include "sim/engine/program.hpp"
#include "validate/runner/collective_runner.hpp"
#include "validate/runner/experiments.hpp"
#include "validate/runner/matrices.hpp"

namespace steptime::validate {

/// Replaces a compute task with matmuls and a pause that take as long.
class StandIn {
 public:
  StandIn(Transport& transport, const Effort& effort);
  void enqueue(Duration duration);

 private:
  Processor& processor_;
  std::optional<Matrices> matrices_;
  Duration matmul_time_;
};

class StepRunner {
 public:
  /// Every rank calls this at once, with a job that has no collective mismatches. The runner can then run any
  /// collective that `tuner` has planned.
  StepRunner(const Experiment& experiment, const sim::Job& job, sim::CollectiveTuner& tuner, Executor executor);

  /// Queues the next step, with its own draws of the noise. Returns a mark for the end of each task.
  std::vector<Mark> enqueue(const sim::Program& program, const sim::Noise& noise, bool verifies);

 private:
  Processor& processor_;
  Rank rank_;
  StandIn stand_in_;
  /// The runner for each communicator that this rank uses.
  std::map<int, CollectiveRunner> runners_;
  int step_ = 0;
};

}  // namespace steptime::validate
