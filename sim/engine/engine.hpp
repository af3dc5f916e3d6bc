// Runs every rank's Program as discrete events, on a clock that counts picoseconds.
//
// A task starts once its stream is free and its dependencies have ended. The host issues tasks in order, and runs as
// far ahead of the GPU as it can: a collective starts no sooner than the host gets to it, and compute ends no sooner
// than the host has issued it all. Compute that ran beside collectives is then lengthened, by each one's
// slowdown of the time that they shared. Sends and receives mostly wait, and do not count.
//
// A task's times are worked out as soon as its inputs' are known, which may be far ahead of the clock. So ranks that
// wait only for each other run on together, and the clock serves two things alone: collectives that share links, and
// compute beside a collective whose end is not yet known. All events of an instant are applied before the network
// shares its links anew, so no result depends on their order.
#pragma once

#include "core/parallel.hpp"
#include "sim/engine/compiled_program.hpp"
#include "sim/engine/noise.hpp"
#include "sim/engine/timeline.hpp"
#include "sim/network/network_model.hpp"

namespace steptime::sim {

/// Runs any number of steps of one job.
class Engine {
 public:
  /// Keeps references to `job`, `plans` and `noise`.
  Engine(const Job& job, const std::map<Collective, CollectivePlan>& plans, const Noise& noise, const Workers& workers);

  /// Overwrites `timeline`, whose storage is reused. No collective may have run on `network` yet.
  void run(int step, NetworkModel& network, Timeline& timeline, const Progress& progress) const;

 private:
  class StepRun;

  const Job& job_;
  const Noise& noise_;
  std::vector<CompiledProgram> programs_;
};

}  // namespace steptime::sim
