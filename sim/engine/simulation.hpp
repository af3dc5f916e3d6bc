#pragma once

#include <map>

#include "sim/engine/program.hpp"
#include "sim/engine/timeline.hpp"
#include "sim/network/traffic.hpp"

namespace steptime {

struct Simulation {
  Timeline timeline;
  std::map<Collective, Plan> plans;
  Traffic traffic;
  /// In all the Schedules that ran, slices included.
  double sends = 0;
};

/// Plans the job's collectives, and runs it at the planner's fidelity.
Timeline run_on_network(const Job& job, Planner& planner);

/// The same, with its traffic. The result keeps the `most_links` busiest links.
Simulation simulate(const Job& job, const Cluster& cluster, const CollectiveSettings& settings, int most_links = 1);

}  // namespace steptime
