#include "sim/analysis/breakdown.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace steptime::sim {
namespace {

/// Times in picoseconds, summed over the ranks.
struct Sums {
  std::map<Activity, WideCount> compute;
  std::map<Activity, WideCount> exposed;
  WideCount communication = 0;
  WideCount waiting_for_host = 0;
  WideCount host_paused = 0;
  Duration longest_work;
};

struct Boundary {
  Duration time;
  /// The activity of the communication that starts or ends here. It is absent for compute.
  std::optional<Activity> communicating;
  int change;
};

/// Adds `ranks` ranks that behave alike to `sums`, and returns the time for which each of them computes.
Duration add_ranks(const std::vector<Task>& tasks, const std::vector<Span>& spans, int ranks, Sums& sums) {
  std::vector<Boundary> boundaries;
  Duration compute;
  Duration work;
  Duration issuing;
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    const Span& span = spans[index];
    issuing += tasks[index].host_time;
    const Duration usual_wait = !tasks[index].computes() ? Duration() : std::exchange(issuing, {});
    const Duration begin = !tasks[index].computes() ? span.underway : span.start;
    if (span.end == begin) continue;
    if (tasks[index].computes()) {
      compute += span.end - span.underway;
      if (span.end > span.underway)
        sums.compute[tasks[index].activity] += WideCount{ranks} * (span.end - span.underway).count();
      sums.waiting_for_host += WideCount{ranks} * (span.underway - span.start).count();
      sums.host_paused += WideCount{ranks} * std::max(Duration(), span.underway - span.start - usual_wait).count();
      work += span.end - span.start;
    }
    const std::optional<Activity> kind = !tasks[index].computes() ? std::optional(tasks[index].activity) : std::nullopt;
    boundaries.push_back({begin, kind, 1});
    boundaries.push_back({span.end, kind, -1});
  }
  sums.longest_work = std::max(sums.longest_work, work);
  // The boundaries are nearly in order, which suits a merge sort.
  std::ranges::stable_sort(boundaries, {}, &Boundary::time);

  int computing = 0;
  std::array<int, activities.words.size()> communicating{};
  Duration previous;
  for (const Boundary& boundary : boundaries) {
    const auto* const first = std::ranges::find_if(communicating, [](int count) { return count > 0; });
    if (boundary.time > previous && first != communicating.end()) {
      const WideCount elapsed = WideCount{ranks} * (boundary.time - previous).count();
      sums.communication += elapsed;
      if (computing == 0) sums.exposed[static_cast<Activity>(first - communicating.begin())] += elapsed;
    }
    previous = boundary.time;
    int& running =
        boundary.communicating ? communicating[static_cast<std::size_t>(*boundary.communicating)] : computing;
    running += boundary.change;
  }
  return compute;
}

}  // namespace

Breakdown break_down(const Job& job, const Timeline& timeline) {
  Breakdown breakdown;
  Sums sums;
  const Partition& ranks = timeline.ranks;
  for (int index = 0; index < ranks.count(); ++index) {
    const Program& program = job.programs[job.program_of_rank[ranks.representatives[index]]];
    const Duration compute = add_ranks(program.tasks, timeline.spans[index], ranks.sizes[index], sums);
    if (compute <= breakdown.longest_compute) continue;
    breakdown.longest_compute = compute;
    breakdown.busiest_rank = ranks.representatives[index];
  }

  const auto mean = [&](WideCount sum) { return Duration(static_cast<Count>(sum / length(ranks.class_of))); };
  const auto mean_by_activity = [&](const std::map<Activity, WideCount>& parts, std::map<Activity, Duration>& means) {
    WideCount total = 0;
    for (const auto& [activity, sum] : parts) {
      means[activity] = mean(sum);
      total += sum;
    }
    return mean(total);
  };
  breakdown.communication = mean(sums.communication);
  breakdown.waiting_for_host = mean(sums.waiting_for_host);
  breakdown.host_paused = mean(sums.host_paused);
  breakdown.longest_work = sums.longest_work;
  breakdown.compute = mean_by_activity(sums.compute, breakdown.compute_by_activity);
  breakdown.exposed_communication = mean_by_activity(sums.exposed, breakdown.exposed_by_activity);
  breakdown.idle = timeline.end - breakdown.compute - breakdown.exposed_communication;
  return breakdown;
}

std::vector<std::pair<std::string, Duration>> Breakdown::parts() const {
  std::vector<std::pair<std::string, Duration>> named;
  for (const Activity activity : {Activity::forward, Activity::backward, Activity::recompute, Activity::copy,
                                  Activity::optimizer, Activity::host_update}) {
    const auto found = compute_by_activity.find(activity);
    named.emplace_back(activity == Activity::copy          ? "copies"
                       : activity == Activity::host_update ? "update on the host"
                                                           : activities.name(activity),
                       found == compute_by_activity.end() ? Duration() : found->second);
  }
  named.emplace_back("exposed communication", exposed_communication);
  named.emplace_back("waiting for the host", waiting_for_host);
  named.emplace_back("waiting for other ranks", idle - waiting_for_host);
  return named;
}

}  // namespace steptime::sim
