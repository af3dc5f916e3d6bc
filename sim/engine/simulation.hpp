#pragma once

#include <map>

#include "sim/engine/noise.hpp"
#include "sim/engine/step_series.hpp"
#include "sim/network/traffic.hpp"

namespace steptime::sim {

struct Simulation {
  /// Of the median step, or of one that hung.
  Timeline timeline;
  StepSeries steps;
  std::map<Collective, CollectivePlan> plans;
  Traffic traffic;
  /// In all the Schedules that ran, slices included.
  double sends = 0;
};

/// Plans the job's collectives, and runs it at the planner's fidelity.
Timeline run_on_network(const Job& job, CollectiveTuner& tuner);

/// The same, with its traffic. The result keeps the `max_links` busiest links. Under noise it runs steps until their
/// mean is known to 0.5% and ten of each pause are due, or it reaches its limits.
Simulation simulate(const Job& job, const topologies::Cluster& cluster, const CollectiveSettings& settings,
                    int max_links = 1, const Noise& noise = {});

}  // namespace steptime::sim
