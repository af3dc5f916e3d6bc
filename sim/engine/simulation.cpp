#include "sim/engine/simulation.hpp"

#include "sim/engine/engine.hpp"
#include "sim/network/flow_network.hpp"

namespace steptime {

Simulation simulate(const Job& job, const Cluster& cluster, const CollectiveSettings& settings, int most_links) {
  const Topology topology(cluster);
  Planner planner(topology, job.communicators, settings);
  // Data-parallel ranks all issue the same collectives.
  std::map<Collective, Count> calls;
  for (const Task& task : job.programs.front().tasks) {
    if (task.collective) ++calls[*task.collective];
  }
  Traffic traffic = measure_traffic(planner, calls, most_links);

  FlowGraph graph = build_flow_graph(planner);
  if (settings.folding) graph = fold(graph, job.program_of_rank);
  return {run_job(job, *make_flow_network(std::move(graph), planner)), planner.plans(), std::move(traffic)};
}

}  // namespace steptime
