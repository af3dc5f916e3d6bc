#include "sim/engine/simulation.hpp"

#include <fmt/format.h>

#include "core/unit_text.hpp"
#include "sim/engine/engine.hpp"
#include "sim/network/flow_network.hpp"
#include "sim/network/message_network.hpp"

namespace steptime {
namespace {

constexpr double most_sends = 2e9;

std::unique_ptr<NetworkModel> make_network(const Job& job, const CollectiveSettings& settings, Planner& planner,
                                           double sends) {
  if (settings.fidelity == Fidelity::flow) {
    FlowGraph graph = build_flow_graph(planner);
    return make_flow_network(settings.folding ? fold(graph, job.program_of_rank) : std::move(graph), planner);
  }
  if (sends > most_sends) {
    throw InputError(
        fmt::format(R"(collectives.fidelity: "message" would simulate {} sends, and the limit is {}; use "flow")",
                    short_count(sends), short_count(most_sends)));
  }
  return make_message_network(planner);
}

}  // namespace

Simulation simulate(const Job& job, const Cluster& cluster, const CollectiveSettings& settings, int most_links) {
  const Topology topology(cluster);
  Planner planner(topology, job.communicators, settings);
  // Data-parallel ranks all issue the same collectives.
  std::map<Collective, Count> calls;
  for (const Task& task : job.programs.front().tasks) {
    if (task.collective) ++calls[*task.collective];
  }
  Traffic traffic = measure_traffic(planner, calls, most_links);
  const double sends = count_sends(planner, calls);
  return {run_job(job, *make_network(job, settings, planner, sends)), planner.plans(), std::move(traffic), sends};
}

}  // namespace steptime
