#include "sim/engine/simulation.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/limits.hpp"
#include "core/unit_text.hpp"
#include "sim/engine/engine.hpp"
#include "sim/network/flow_network.hpp"
#include "sim/network/message_network.hpp"

namespace steptime::sim {
namespace {

constexpr int min_steps = 3;
constexpr int default_steps = 31;
constexpr int max_steps = 1001;
/// The budget of tasks over all steps. The first `min_steps` steps run even if they exceed it.
constexpr double max_tasks = 1e7;
constexpr double wanted_precision = 0.005;
constexpr double wanted_pauses = 10;

/// Returns each rank's role for folding. A rank with noise behaves like no other, so it gets a role of its own.
std::vector<int> roles_under(const Noise& noise, const Job& job) {
  std::vector<int> roles = job.program_of_rank;
  for (Rank rank = 0; rank < length(roles); ++rank) {
    if (std::ranges::any_of(noise.sources, [&](const NoiseSource& source) { return source.touches(rank); }))
      roles[rank] = length(job.programs) + rank;
  }
  return roles;
}

/// Runs steps of a job whose collectives are planned already.
class Stepper {
 public:
  Stepper(const Job& job, CollectiveTuner& tuner, double sends, const Noise& noise)
      : job_(job), tuner_(tuner), noise_(noise), sends_(sends), engine_(job, tuner.plans(), noise) {
    if (tuner.settings().fidelity == Fidelity::flow) {
      graph_ = build_flow_graph(tuner, roles_under(noise, job));
    } else if (sends > max_sends) {
      throw InputError(
          fmt::format(R"(collectives.fidelity: "message" would simulate {} sends, and the limit is {}; use "flow")",
                      short_count(sends), short_count(max_sends)));
    }
    check_task_count();
  }

  void run(int step, Timeline& timeline) const {
    engine_.run(step, *(graph_ ? make_flow_network(*graph_) : make_message_network(tuner_)), timeline);
  }

  bool has_enough(const StepSeries& series) const {
    const int steps = length(series.times);
    if (noise_.sources.empty() || noise_.steps) return steps >= (noise_.sources.empty() ? 1 : *noise_.steps);
    if (steps < min_steps) return false;
    if (steps >= max_steps || steps * work_of_step() > max_tasks) return true;
    const auto is_too_rare = [&](const NoiseSource& source) {
      return source.probability > 0 &&
             steps * source.probability * (source.rank ? 1 : length(job_.program_of_rank)) < wanted_pauses;
    };
    return steps >= default_steps && series.tally.standard_error() <= wanted_precision * series.tally.mean() &&
           std::ranges::none_of(noise_.sources, is_too_rare);
  }

 private:
  void check_task_count() const {
    const Partition ranks = graph_ ? graph_->ranks : singletons(length(job_.program_of_rank));
    Count tasks = 0;
    for (const Rank rank : ranks.representatives) tasks += length(job_.programs[job_.program_of_rank[rank]].tasks);
    if (tasks <= max_simulated_tasks) return;
    throw InputError(fmt::format("{} are simulated apart, {}. They have {} tasks between them, and the limit is {}",
                                 counted(ranks.count(), "rank"), why_ranks_differ(), grouped_count(tasks),
                                 grouped_count(max_simulated_tasks)));
  }

  std::string_view why_ranks_differ() const {
    const topologies::Cluster& cluster = tuner_.topology().cluster();
    if (!graph_) return R"(since collectives.fidelity is "message" and not "flow")";
    if (std::ranges::any_of(noise_.sources, [](const NoiseSource& source) { return !source.rank; }))
      return "since a random fault on every rank makes each one differ; give it a rank, or use fewer ranks or "
             "micro-batches";
    if (!tuner_.settings().folding) return "since collectives.folding is off";
    if (cluster.network && cluster.network->routing == topologies::Routing::ecmp)
      return R"(since ECMP gives each its own collisions; use "adaptive" routing, or fewer ranks or micro-batches)";
    return "since their stages, faults, hardware or places in the network differ; use fewer ranks or micro-batches";
  }

  /// Counts a step's tasks as if nothing were folded, so that folding does not change the count of steps.
  double work_of_step() const {
    double tasks = graph_ ? 0 : sends_;
    for (const int program : job_.program_of_rank) tasks += length(job_.programs[program].tasks);
    return tasks;
  }

  const Job& job_;
  const CollectiveTuner& tuner_;
  const Noise& noise_;
  double sends_;
  Engine engine_;
  std::optional<FlowGraph> graph_;
};

}  // namespace

Timeline run_on_network(const Job& job, CollectiveTuner& tuner) {
  const Noise none;
  Timeline timeline;
  Stepper(job, tuner, count_sends(tuner, job.calls()), none).run(0, timeline);
  return timeline;
}

Simulation simulate(const Job& job, const topologies::Cluster& cluster, const CollectiveSettings& settings,
                    int max_links, const Noise& noise) {
  const topologies::Topology topology(cluster);
  CollectiveTuner tuner(topology, job.communicators, settings);
  const std::map<Collective, Count> calls = job.calls();
  const double sends = count_sends(tuner, calls);
  const Stepper stepper(job, tuner, sends, noise);
  Simulation simulation{.plans = tuner.plans(), .traffic = measure_traffic(tuner, calls, max_links), .sends = sends};
  StepSeries& steps = simulation.steps;
  do {
    stepper.run(length(steps.times), simulation.timeline);
    if (simulation.timeline.has_hung) return simulation;
    steps.add(simulation.timeline);
  } while (!stepper.has_enough(steps));
  // Timelines are too large to keep for every step, so the median step is run again.
  if (steps.step_at(0.5) + 1 < length(steps.times)) stepper.run(steps.step_at(0.5), simulation.timeline);
  return simulation;
}

}  // namespace steptime::sim
