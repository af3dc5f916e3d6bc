#include "sim/analysis/bottleneck.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "sim/analysis/stragglers.hpp"

namespace steptime::sim {
namespace {

/// A loss below this share of the step is not worth calling the bottleneck.
constexpr double notable_share = 0.15;

Activity largest(const std::map<Activity, Duration>& times) {
  return std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; })->first;
}

/// Whether an activity's collectives, run alone, would take more than twice the transfer time of their bytes.
bool is_mostly_latency(const Prediction& prediction, Activity activity) {
  double latency = 0;
  for (const Program& program : prediction.job.programs) {
    for (const Task& task : program.tasks) {
      if (!task.call() || task.activity != activity) continue;
      const CollectivePlan& plan = prediction.simulation.plans.at(*task.call());
      latency += seconds(plan.time_alone - plan.transfer_time * 2);
    }
  }
  return latency > 0;
}

Bottleneck communication_limit(const Prediction& prediction, double share) {
  const Activity activity = largest(prediction.breakdown.exposed_by_activity);
  const std::vector<LinkTraffic>& links = prediction.simulation.traffic.links;
  if (links.empty() ||
      (links.front().busy * 2 < prediction.breakdown.communication && is_mostly_latency(prediction, activity)))
    return {Limit::latency, share, activity};
  return {.limit = Limit::bandwidth, .share = share, .activity = activity, .link = links.front().name};
}

/// No network can make a step shorter than the longest that a rank computes, undisturbed and as fast as its host
/// issues.
Duration time_without_communication(const Job& job) {
  Duration longest;
  for (const Program& program : job.programs) {
    Duration issued;
    Duration done;
    for (const Task& task : program.tasks) {
      if (!task.computes()) continue;
      issued += task.host_time;
      done = std::max(done + task.duration(), issued);
    }
    longest = std::max(longest, done);
  }
  return longest;
}

Bottleneck compute_limit(const Prediction& prediction) {
  // Hidden collectives cost time too, since they slow the compute beside them.
  const bool has_bound = prediction.breakdown.communication > Duration() && !prediction.steps_differ();
  return {.share = prediction.breakdown.compute / prediction.step_time,
          .max_saving = has_bound ? 1 - time_without_communication(prediction.job) / prediction.step_time : 0};
}

}  // namespace

Bottleneck find_bottleneck(const Scenario& scenario, const Prediction& prediction) {
  if (!prediction.memory.fits()) return {Limit::memory};
  const Breakdown& breakdown = prediction.breakdown;
  if (prediction.step_time == Duration()) return {};
  const double host = breakdown.waiting_for_host / prediction.step_time;
  const double idle = breakdown.idle / prediction.step_time - host;
  const double exposed = breakdown.exposed_communication / prediction.step_time;
  const double uneven_work = (breakdown.longest_work - breakdown.compute) / prediction.step_time - host;
  const bool has_pipeline = scenario.parallel.stages() > 1;
  // Ranks also wait for ranks whose own collectives are slow, and then the network is at fault.
  const bool is_noisy = prediction.steps_differ();
  const double waiting = std::max(uneven_work, is_noisy ? idle : std::min(idle, uneven_work + prediction.ideal_bubble));
  const auto share_of = [&](const std::map<Activity, Duration>& times, Activity activity) {
    return times.contains(activity) ? times.at(activity) / prediction.step_time : 0;
  };
  const double transfers = share_of(breakdown.exposed_by_activity, Activity::offload);
  const double update = share_of(breakdown.compute_by_activity, Activity::host_update);
  const double network = exposed - transfers + idle - waiting;
  if (transfers + update >= std::max({network, waiting, host, notable_share})) {
    return {Limit::offload, transfers + update};
  }
  if (host >= std::max({network, waiting, notable_share})) return {Limit::host, host};
  if (waiting >= std::max(network, notable_share) && breakdown.compute > Duration()) {
    const bool has_unlike_ranks = !find_slow_ranks(scenario, prediction).ranks.empty();
    return has_pipeline && (!has_unlike_ranks || uneven_work < waiting / 2) ? Bottleneck{Limit::pipeline, idle}
                                                                            : Bottleneck{Limit::slow_ranks, waiting};
  }
  if (network >= notable_share && exposed > 0) return communication_limit(prediction, network);
  return compute_limit(prediction);
}

}  // namespace steptime::sim
