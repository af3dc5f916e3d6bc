#include "sim/engine/simulation.hpp"

#include <fmt/format.h>

#include "core/unit_text.hpp"
#include "sim/engine/engine.hpp"
#include "sim/network/flow_network.hpp"
#include "sim/network/message_network.hpp"

namespace steptime {
namespace {

constexpr double most_sends = 2e9;

/// The job's collectives are planned already.
Timeline run_planned(const Job& job, Planner& planner, double sends) {
  if (planner.settings().fidelity == Fidelity::flow) {
    FlowGraph graph = build_flow_graph(planner);
    if (planner.settings().folding) graph = fold(graph, job.program_of_rank);
    return run_job(job, planner.plans(), *make_flow_network(std::move(graph), planner));
  }
  if (sends > most_sends) {
    throw InputError(
        fmt::format(R"(collectives.fidelity: "message" would simulate {} sends, and the limit is {}; use "flow")",
                    short_count(sends), short_count(most_sends)));
  }
  return run_job(job, planner.plans(), *make_message_network(planner));
}

}  // namespace

Timeline run_on_network(const Job& job, Planner& planner) {
  return run_planned(job, planner, count_sends(planner, job.calls()));
}

Simulation simulate(const Job& job, const Cluster& cluster, const CollectiveSettings& settings, int most_links) {
  const Topology topology(cluster);
  Planner planner(topology, job.communicators, settings);
  const std::map<Collective, Count> calls = job.calls();
  const double sends = count_sends(planner, calls);
  return {run_planned(job, planner, sends), planner.plans(), measure_traffic(planner, calls, most_links), sends};
}

}  // namespace steptime
