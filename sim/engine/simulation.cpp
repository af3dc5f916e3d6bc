#include "sim/engine/simulation.hpp"

#include <algorithm>
#include <cmath>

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
std::vector<int> roles_under(const Noise& noise, const Job& job, const CollectiveSettings& settings) {
  const bool folds = settings.folding && settings.fidelity == Fidelity::flow;
  std::vector<int> roles = job.program_of_rank;
  for (Rank rank = 0; rank < length(roles); ++rank) {
    if (!folds || std::ranges::any_of(noise.sources, [&](const NoiseSource& source) { return source.touches(rank); }))
      roles[rank] = length(job.programs) + rank;
  }
  return roles;
}

std::string_view why_ranks_differ(const CollectiveTuner& tuner, const Noise& noise) {
  const topologies::Cluster& cluster = tuner.topology().cluster();
  if (std::ranges::any_of(noise.sources, [](const NoiseSource& source) { return !source.rank; }))
    return "since a random fault on every rank makes each one differ; give it a rank, or use fewer ranks or "
           "micro-batches";
  if (tuner.settings().fidelity == Fidelity::message)
    return R"(since collectives.fidelity is "message" and not "flow")";
  if (!tuner.settings().folding) return "since collectives.folding is off";
  if (cluster.network && cluster.network->routing == topologies::Routing::ecmp)
    return R"(since ECMP gives each its own collisions; use "adaptive" routing, or fewer ranks or micro-batches)";
  return "since their stages, faults, hardware or places in the network differ; use fewer ranks or micro-batches";
}

/// Plans a job's collectives, and runs its steps.
class Stepper {
 public:
  Stepper(const Job& job, CollectiveTuner& tuner, const Noise& noise, const Workers& workers)
      : job_(job), tuner_(tuner), noise_(noise) {
    const std::vector<int> roles = roles_under(noise, job, tuner.settings());
    check_task_count(partition_by(roles));
    sends_ = count_sends(tuner, calls_ = job.calls());
    if (tuner.settings().fidelity == Fidelity::flow) {
      graph_ = build_flow_graph(tuner, roles);
      check_task_count(graph_->ranks);
    } else if (sends_ > max_sends) {
      throw InputError(
          fmt::format(R"(collectives.fidelity: "message" would simulate {} sends, and the limit is {}; use "flow")",
                      short_count(sends_), short_count(max_sends)));
    }
    engine_.emplace(job, tuner.plans(), noise, workers);
  }

  const std::map<Collective, Count>& calls() const { return calls_; }
  double sends() const { return sends_; }

  void run(int step, Timeline& timeline, const Progress& progress) const {
    engine_->run(step, *(graph_ ? make_flow_network(*graph_) : make_message_network(tuner_)), timeline, progress);
  }

  /// Returns how many steps to run in all, by what the steps so far show.
  int steps_wanted(const StepSeries& series) const {
    if (noise_.sources.empty()) return 1;
    if (noise_.steps) return *noise_.steps;
    double wanted = default_steps;
    if (const Tally& tally = series.tally; tally.standard_error() > 0)
      wanted = std::max(wanted,
                        length(series.times) * std::pow(tally.standard_error() / (wanted_precision * tally.mean()), 2));
    for (const NoiseSource& source : noise_.sources) {
      if (source.probability > 0)
        wanted =
            std::max(wanted, wanted_pauses / (source.probability * (source.rank ? 1 : length(job_.program_of_rank))));
    }
    const double affordable = std::floor(max_tasks / work_of_step()) + 1;
    return static_cast<int>(std::clamp<double>(std::min(std::ceil(wanted), affordable), min_steps, max_steps));
  }

 private:
  void check_task_count(const Partition& ranks) const {
    Count tasks = 0;
    for (const Rank rank : ranks.representatives) tasks += length(job_.programs[job_.program_of_rank[rank]].tasks);
    if (tasks <= max_simulated_tasks) return;
    throw InputError(fmt::format("{} have {} tasks between them, and the limit is {}. They are simulated apart {}",
                                 counted(ranks.count(), "rank"), grouped_count(tasks),
                                 grouped_count(max_simulated_tasks), why_ranks_differ(tuner_, noise_)));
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
  std::map<Collective, Count> calls_;
  double sends_ = 0;
  std::optional<Engine> engine_;
  std::optional<FlowGraph> graph_;
};

}  // namespace

Timeline run_on_network(const Job& job, CollectiveTuner& tuner, const Progress& progress) {
  const Noise none;
  Timeline timeline;
  Stepper(job, tuner, none, Workers::alone()).run(0, timeline, progress);
  return timeline;
}

Simulation simulate(const Job& job, const topologies::Cluster& cluster, const CollectiveSettings& settings,
                    int max_links, const Noise& noise, const Workers& workers) {
  const topologies::Topology topology(cluster);
  CollectiveTuner tuner(topology, job.communicators, settings);
  const Stepper stepper(job, tuner, noise, workers.silent());
  Simulation simulation{
      .plans = tuner.plans(), .traffic = measure_traffic(tuner, stepper.calls(), max_links), .sends = stepper.sends()};
  StepSeries& steps = simulation.steps;
  // Timelines are too large to keep for every step, so of several the median is run again.
  const int again = noise.sources.empty() || noise.steps == 1 ? 0 : 1;
  for (int step = 0, wanted = stepper.steps_wanted(steps); step < wanted;
       ++step, wanted = stepper.steps_wanted(steps)) {
    stepper.run(step, simulation.timeline, workers.progress.part(step, wanted + again));
    if (simulation.timeline.has_hung) return simulation;
    steps.add(simulation.timeline);
  }
  const int count = length(steps.times);
  if (steps.step_at(0.5) + 1 < count)
    stepper.run(steps.step_at(0.5), simulation.timeline, workers.progress.part(count, count + 1));
  return simulation;
}

}  // namespace steptime::sim
