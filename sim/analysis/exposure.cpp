#include "sim/analysis/exposure.hpp"

#include <algorithm>
#include <cmath>

namespace steptime::sim {
namespace {

constexpr double steepness = 4;

struct Issued {
  /// The longest that any rank's host takes to issue its step.
  double host = 0;
  /// The times of the collectives if each ran alone, and of those among them that cross the network.
  std::map<Activity, double> all;
  std::map<Activity, double> on_network;

  double network_share(Activity activity) { return all[activity] > 0 ? on_network[activity] / all[activity] : 0; }
};

/// Returns whether each communicator's first group spans NVLink domains, taking all nodes to be like the first.
std::vector<bool> find_crossings(const topologies::Cluster& cluster, const std::vector<Communicator>& communicators) {
  const int domain = cluster.nodes.front().gpus * cluster.fabric.nodes_per_domain;
  std::vector<bool> crossings;
  for (const Communicator& communicator : communicators) {
    const auto [lowest, highest] = std::ranges::minmax(communicator.members(0));
    crossings.push_back(cluster.spans_fabrics() && lowest / domain != highest / domain);
  }
  return crossings;
}

Issued sum_tasks(const topologies::Cluster& cluster, const Prediction& prediction) {
  const std::vector<bool> crosses_network = find_crossings(cluster, prediction.job.communicators);
  Issued issued;
  for (const Program& program : prediction.job.programs) {
    const std::vector<int> counts = program.tasks.counts();
    double host = 0;
    for (std::size_t kind = 0; kind < counts.size(); ++kind) {
      const Task& task = program.tasks.distinct()[kind];
      host += seconds(task.host_time) * counts[kind];
      const std::optional<Collective> call = task.call();
      if (!call) continue;
      const CollectivePlan& plan = prediction.simulation.plans.at(*call);
      issued.all[task.activity] += seconds(plan.time_alone) * counts[kind];
      if (crosses_network[call->communicator])
        issued.on_network[task.activity] += seconds(plan.time_alone) * counts[kind];
    }
    issued.host = std::max(issued.host, host);
  }
  return issued;
}

}  // namespace

Exposures find_exposures(const Scenario& scenario, const Prediction& prediction) {
  const topologies::Cluster& cluster = scenario.platform.cluster;
  Exposures exposures{.gpu = cluster.gpu().name,
                      .transport = cluster.spans_fabrics() ? cluster.network->transport : "",
                      .framework = scenario.parallel.framework.name,
                      .parameters = prediction.parameters,
                      .step_seconds = seconds(prediction.step_time)};
  const Breakdown& breakdown = prediction.breakdown;
  const double step = seconds(prediction.step_time);
  if (step == 0) return exposures;
  Issued issued = sum_tasks(cluster, prediction);

  double in_passes = 0;
  for (const auto& [activity, time] : breakdown.compute_by_activity) {
    const bool is_pass =
        activity == Activity::forward || activity == Activity::backward || activity == Activity::recompute;
    (is_pass ? in_passes : exposures[activity == Activity::host_update ? Cause::offload : Cause::memory]) +=
        seconds(time);
  }
  const auto [matmuls, attention, memory_bound] = prediction.kernel_mix;
  if (const Duration kernels = matmuls + attention + memory_bound; kernels > Duration()) {
    exposures[Cause::matmuls] += in_passes * (matmuls / kernels);
    exposures[Cause::attention] += in_passes * (attention / kernels);
    exposures[Cause::memory] += in_passes * (memory_bound / kernels);
  }
  const auto add_links = [&](double time, double network_share) {
    exposures[Cause::network] += time * network_share;
    exposures[Cause::fabric] += time * (1 - network_share);
  };
  for (const auto& [activity, time] : breakdown.exposed_by_activity) {
    if (activity == Activity::offload) {
      exposures[Cause::offload] += seconds(time);
    } else {
      add_links(seconds(time), issued.network_share(activity));
    }
  }
  if (!issued.all.empty()) {
    const Activity longest =
        std::ranges::max_element(issued.all, {}, [](const auto& each) { return each.second; })->first;
    add_links(seconds(breakdown.communication - breakdown.exposed_communication) *
                  std::pow(seconds(breakdown.communication) / step, steepness - 1),
              issued.network_share(longest));
  }

  double on_device = 0;
  for (const double time : exposures.shares) on_device += time;
  const double working = seconds(breakdown.compute + breakdown.exposed_communication + breakdown.waiting_for_host);
  const double host =
      std::clamp(std::pow(issued.host / working, steepness), seconds(breakdown.waiting_for_host) / working, 1.0);
  for (double& time : exposures.shares) time = on_device > 0 ? time / on_device * (1 - host) : 0;
  exposures[Cause::host] = host;
  exposures[Cause::stack] = 1;
  exposures[Cause::experts] = scenario.model.experts() != nullptr ? 1 : 0;
  return exposures;
}

}  // namespace steptime::sim
