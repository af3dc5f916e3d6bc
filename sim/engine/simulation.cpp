#include "sim/engine/simulation.hpp"

#include <fmt/format.h>

#include "core/unit_text.hpp"
#include "sim/engine/engine.hpp"
#include "sim/network/flow_network.hpp"
#include "sim/network/message_network.hpp"

namespace steptime {
namespace {

constexpr double most_sends = 2e9;

std::map<Collective, Count> calls_of(const Job& job) {
  // Data-parallel ranks all issue the same collectives.
  std::map<Collective, Count> calls;
  for (const Task& task : job.programs.front().tasks) {
    if (task.collective) ++calls[*task.collective];
  }
  return calls;
}

}  // namespace

Timeline run_on_network(const Job& job, Planner& planner) {
  const double sends = count_sends(planner, calls_of(job));
  if (planner.settings().fidelity == Fidelity::flow) {
    FlowGraph graph = build_flow_graph(planner);
    if (planner.settings().folding) graph = fold(graph, job.program_of_rank);
    return run_job(job, *make_flow_network(std::move(graph), planner));
  }
  if (sends > most_sends) {
    throw InputError(
        fmt::format(R"(collectives.fidelity: "message" would simulate {} sends, and the limit is {}; use "flow")",
                    short_count(sends), short_count(most_sends)));
  }
  return run_job(job, *make_message_network(planner));
}

Simulation simulate(const Job& job, const Cluster& cluster, const CollectiveSettings& settings, int most_links) {
  const Topology topology(cluster);
  Planner planner(topology, job.communicators, settings);
  const std::map<Collective, Count> calls = calls_of(job);
  return {run_on_network(job, planner), planner.plans(), measure_traffic(planner, calls, most_links),
          count_sends(planner, calls)};
}

}  // namespace steptime
