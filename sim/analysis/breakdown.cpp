#include "sim/analysis/breakdown.hpp"

#include <algorithm>
#include <array>

namespace steptime {
namespace {

/// Picoseconds, summed over ranks.
struct Sums {
  std::map<Activity, WideCount> compute;
  std::map<Activity, WideCount> exposed;
  WideCount communication = 0;
};

struct Boundary {
  Duration time;
  const Task* task;
  int change;
};

void add_ranks(const std::vector<Task>& tasks, const std::vector<Span>& spans, int ranks, Sums& sums) {
  std::vector<Boundary> boundaries;
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    const Span& span = spans[index];
    if (span.end == span.underway) continue;
    if (!tasks[index].collective)
      sums.compute[tasks[index].activity] += WideCount{ranks} * (span.end - span.start).count();
    boundaries.push_back({span.underway, &tasks[index], 1});
    boundaries.push_back({span.end, &tasks[index], -1});
  }
  std::ranges::sort(boundaries, {}, &Boundary::time);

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
    (boundary.task->collective ? communicating[static_cast<std::size_t>(boundary.task->activity)] : computing) +=
        boundary.change;
  }
}

}  // namespace

Breakdown break_down(const Job& job, const Timeline& timeline) {
  Breakdown breakdown;
  Sums sums;
  const Partition& ranks = timeline.ranks;
  for (int index = 0; index < ranks.count(); ++index) {
    const Program& program = job.programs[job.program_of_rank[ranks.representatives[index]]];
    add_ranks(program.tasks, timeline.spans[index], ranks.sizes[index], sums);
    Duration compute;
    for (const Task& task : program.tasks) compute += task.duration;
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
  breakdown.compute = mean_by_activity(sums.compute, breakdown.compute_by_activity);
  breakdown.exposed_communication = mean_by_activity(sums.exposed, breakdown.exposed_by_activity);
  breakdown.idle = timeline.end - breakdown.compute - breakdown.exposed_communication;
  return breakdown;
}

}  // namespace steptime
