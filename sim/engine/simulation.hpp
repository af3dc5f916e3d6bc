#pragma once

#include <map>

#include "core/parallel.hpp"
#include "sim/engine/noise.hpp"
#include "sim/engine/step_series.hpp"
#include "sim/network/traffic.hpp"

namespace steptime::sim {

struct Simulation {
  /// The timeline of the median step, or of a step that hung.
  Timeline timeline;
  StepSeries steps;
  std::map<Collective, CollectivePlan> plans;
  Traffic traffic;
  /// The number of sends in all the Schedules of a step, counting each slice.
  double sends = 0;
};

/// Plans the job's collectives, and runs it at the tuner's fidelity.
Timeline run_on_network(const Job& job, CollectiveTuner& tuner, const Progress& progress = {});

/// Plans and runs the job, and measures its traffic. The result keeps the `max_links` busiest links. Under noise, steps
/// run until their mean is known to 0.5% and each pause is expected ten times, or until a limit on steps or tasks.
Simulation simulate(const Job& job, const topologies::Cluster& cluster, const CollectiveSettings& settings,
                    int max_links = 1, const Noise& noise = {}, const Workers& workers = Workers::alone());

}  // namespace steptime::sim
