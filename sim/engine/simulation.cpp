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
      : job_(job), tuner_(tuner), noise_(noise), sends_(sends) {
    if (tuner.settings().fidelity == Fidelity::flow) {
      graph_ = build_flow_graph(tuner);
      if (tuner.settings().folding) graph_ = fold(*graph_, roles_under(noise, job));
    } else if (sends > max_sends) {
      throw InputError(
          fmt::format(R"(collectives.fidelity: "message" would simulate {} sends, and the limit is {}; use "flow")",
                      short_count(sends), short_count(max_sends)));
    }
  }

  Timeline run(int step) const {
    return run_job(job_, tuner_.plans(), *(graph_ ? make_flow_network(*graph_, tuner_) : make_message_network(tuner_)),
                   noise_, step);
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
  std::optional<FlowGraph> graph_;
};

}  // namespace

Timeline run_on_network(const Job& job, CollectiveTuner& tuner) {
  const Noise none;
  return Stepper(job, tuner, count_sends(tuner, job.calls()), none).run(0);
}

Simulation simulate(const Job& job, const topologies::Cluster& cluster, const CollectiveSettings& settings,
                    int max_links, const Noise& noise) {
  const topologies::Topology topology(cluster);
  CollectiveTuner tuner(topology, job.communicators, settings);
  const std::map<Collective, Count> calls = job.calls();
  const double sends = count_sends(tuner, calls);
  const Stepper stepper(job, tuner, sends, noise);
  Simulation simulation{.timeline = stepper.run(0),
                        .steps = {},
                        .plans = tuner.plans(),
                        .traffic = measure_traffic(tuner, calls, max_links),
                        .sends = sends};
  if (simulation.timeline.has_hung) return simulation;

  StepSeries& steps = simulation.steps;
  steps.add(job, simulation.timeline);
  while (!stepper.has_enough(steps)) steps.add(job, stepper.run(length(steps.times)));
  // Timelines are too large to keep for every step, so the median step is run again.
  if (steps.step_at(0.5) > 0) simulation.timeline = stepper.run(steps.step_at(0.5));
  return simulation;
}

}  // namespace steptime::sim
