#include "sim/analysis/bottleneck.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "sim/analysis/stragglers.hpp"

namespace steptime {
namespace {

/// A loss below this share of the step is not worth calling the bottleneck.
constexpr double notable_share = 0.15;

std::string_view in_words(Activity activity) {
  if (activity == Activity::tensor) return "inside tensor groups";
  if (activity == Activity::context) return "passing keys and values round context groups";
  if (activity == Activity::pipeline) return "between pipeline stages";
  if (activity == Activity::offload) return "copying to and from the host";
  if (activity == Activity::gather) return "gathering parameters";
  return activity == Activity::reduce ? "reducing gradients" : "small blocking collectives";
}

Activity largest(const std::map<Activity, Duration>& times) {
  return std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; })->first;
}

/// Whether the collectives of an activity would take over twice as long alone as their bytes do.
bool is_mostly_latency(const Prediction& prediction, Activity activity) {
  double latency = 0;
  for (const Program& program : prediction.job.programs) {
    for (const Task& task : program.tasks) {
      if (!task.call() || task.activity != activity) continue;
      const Plan& plan = prediction.simulation.plans.at(*task.call());
      latency += seconds(plan.time_alone - plan.transfer_time * 2);
    }
  }
  return latency > 0;
}

Bottleneck explain_communication(const Prediction& prediction, double share) {
  const Breakdown& breakdown = prediction.breakdown;
  const std::string opening =
      fmt::format("Communication limits the step: GPUs wait for it {:.0f}% of the time, mostly {}.", 100 * share,
                  in_words(largest(breakdown.exposed_by_activity)));
  const std::vector<LinkTraffic>& links = prediction.simulation.traffic.links;
  if (links.empty() || (links.front().busy * 2 < breakdown.communication &&
                        is_mostly_latency(prediction, largest(breakdown.exposed_by_activity)))) {
    return {Limit::latency, opening +
                                " No link is busy for even half of that communication, so latency is the cause; "
                                "larger messages or smaller groups would help."};
  }
  const LinkTraffic& link = links.front();
  return {Limit::bandwidth,
          fmt::format("{} The busiest link, {}, delivers {} of its nameplate {}, and is full for {:.0f}% of the step.",
                      opening, link.name, to_text(link.rate), to_text(link.nameplate),
                      100 * (link.busy / prediction.step_time)),
          link.name};
}

Bottleneck explain_waiting(const Breakdown& breakdown, double share, bool is_by_chance) {
  const std::string opening =
      fmt::format("The slowest ranks limit the step: GPUs wait for them {:.0f}% of the time.", 100 * share);
  if (is_by_chance) return {Limit::slow_ranks, opening};
  return {Limit::slow_ranks, fmt::format("{} Rank {} computes longest, for {}.", opening, breakdown.busiest_rank,
                                         to_text(breakdown.longest_compute))};
}

Bottleneck explain_host(const Scenario& scenario, const Breakdown& breakdown, double share) {
  if (breakdown.host_paused * 2 > breakdown.waiting_for_host) {
    return {Limit::host,
            fmt::format("The host limits the step: GPUs wait for it {:.0f}% of the time, while it launches "
                        "nothing. Look at data loading and garbage collection.",
                        100 * share)};
  }
  return {
      Limit::host,
      fmt::format("The host limits the step: GPUs wait for it to launch kernels {:.0f}% of the time. A "
                  "larger micro_batch{} would help.",
                  100 * share, scenario.training.workload.fusion == Fusion::compiled ? "" : " or compiled kernels")};
}

Bottleneck explain_pipeline(const Scenario& scenario, const Prediction& prediction, double share) {
  const Breakdown& breakdown = prediction.breakdown;
  return {
      Limit::pipeline,
      fmt::format("The pipeline limits the step: stages wait for each other {:.0f}% of the time. Filling and draining "
                  "it would take {:.0f}% with even stages, and less with more micro-batches or virtual stages. Stage "
                  "{} computes longest, {:.0f}% more than the mean.",
                  100 * share, 100 * prediction.ideal_bubble,
                  scenario.policy.mesh.coordinate(breakdown.busiest_rank, Axis::pipeline),
                  100 * (breakdown.longest_compute / breakdown.compute - 1))};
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

Bottleneck explain_compute(const Prediction& prediction) {
  const Breakdown& breakdown = prediction.breakdown;
  // Hidden collectives cost time too, since they slow the compute beside them.
  const double saving = 1 - time_without_communication(prediction.job) / prediction.step_time;
  const bool has_bound = breakdown.communication > Duration() && !prediction.steps_differ() && saving >= 0.0005;
  return {Limit::compute, fmt::format("Compute limits the step: GPUs are busy {:.1f}% of the time{}.",
                                      100 * (breakdown.compute / prediction.step_time),
                                      has_bound ? fmt::format(", and free communication would save at most {:.1f}%",
                                                              std::ceil(1000 * saving) / 10)
                                                : "")};
}

}  // namespace

Bottleneck find_bottleneck(const Scenario& scenario, const Prediction& prediction) {
  if (!prediction.memory.fits()) return explain_memory(scenario, prediction);
  const Breakdown& breakdown = prediction.breakdown;
  if (prediction.step_time == Duration()) return {Limit::compute, "The step takes no time."};
  const double host = breakdown.waiting_for_host / prediction.step_time;
  const double idle = breakdown.idle / prediction.step_time - host;
  const double exposed = breakdown.exposed_communication / prediction.step_time;
  const double uneven_work = (breakdown.longest_work - breakdown.compute) / prediction.step_time - host;
  const bool has_pipeline = scenario.policy.stages() > 1;
  // Ranks also wait for those whose own collectives are slow, and then it is the network that is at fault.
  const bool is_noisy = prediction.steps_differ();
  const double waiting = std::max(uneven_work, is_noisy ? idle : std::min(idle, uneven_work + prediction.ideal_bubble));
  const auto share_of = [&](const std::map<Activity, Duration>& times, Activity activity) {
    return times.contains(activity) ? times.at(activity) / prediction.step_time : 0;
  };
  const double transfers = share_of(breakdown.exposed_by_activity, Activity::offload);
  const double update = share_of(breakdown.compute_by_activity, Activity::host_update);
  const double network = exposed - transfers + idle - waiting;
  if (transfers + update >= std::max({network, waiting, host, notable_share})) {
    return {Limit::offload,
            fmt::format("Offload limits the step: GPUs wait {:.0f}% of the time for the update on the host, and "
                        "{:.0f}% for copies over PCIe. More accumulation would spread the update's cost.",
                        100 * update, 100 * transfers)};
  }
  if (host >= std::max({network, waiting, notable_share})) return explain_host(scenario, breakdown, host);
  if (waiting >= std::max(network, notable_share) && breakdown.compute > Duration()) {
    const bool has_unlike_ranks = !find_slow_ranks(scenario, prediction).ranks.empty();
    return has_pipeline && (!has_unlike_ranks || uneven_work < waiting / 2)
               ? explain_pipeline(scenario, prediction, idle)
               : explain_waiting(breakdown, waiting, is_noisy || breakdown.host_paused > Duration());
  }
  if (network >= notable_share && exposed > 0) return explain_communication(prediction, network);
  return explain_compute(prediction);
}

}  // namespace steptime
