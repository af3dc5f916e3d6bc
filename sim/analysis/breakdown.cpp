#include "sim/analysis/breakdown.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

namespace steptime::sim {
namespace {

constexpr int activity_count = activities.words.size();

/// Times in picoseconds, summed over the ranks.
struct Sums {
  std::array<WideCount, activity_count> compute{};
  std::array<WideCount, activity_count> exposed{};
  WideCount communication = 0;
  WideCount waiting_for_host = 0;
  WideCount host_paused = 0;

  void add(const Sums& other) {
    std::ranges::transform(compute, other.compute, compute.begin(), std::plus());
    std::ranges::transform(exposed, other.exposed, exposed.begin(), std::plus());
    communication += other.communication;
    waiting_for_host += other.waiting_for_host;
    host_paused += other.host_paused;
  }
};

/// What the breakdown reads of a Task, which it reads once for each class of ranks.
struct TaskOutline {
  int activity;
  bool computes;
  /// For compute, the host's time since the compute task before.
  Duration usual_wait;
};

std::vector<TaskOutline> outline(const Program& program) {
  std::vector<TaskOutline> tasks;
  tasks.reserve(program.tasks.size());
  Duration issuing;
  for (const Task& task : program.tasks) {
    issuing += task.host_time;
    tasks.push_back(
        {static_cast<int>(task.activity), task.computes(), task.computes() ? std::exchange(issuing, {}) : Duration()});
  }
  return tasks;
}

/// A set of instants, as stretches of time in the order of their starts.
class Stretches {
 public:
  using Stretch = std::pair<Duration, Duration>;

  bool empty() const { return stretches_.empty(); }

  void add(Duration start, Duration end) {
    if (!empty() && start >= stretches_.back().first && start <= stretches_.back().second) {
      stretches_.back().second = std::max(stretches_.back().second, end);
    } else {
      stretches_.emplace_back(start, end);
    }
  }

  void sort() {
    if (!std::ranges::is_sorted(stretches_)) std::ranges::stable_sort(stretches_);
  }

  /// Adds the sorted stretches of `other`, and returns the length of the whole set.
  Duration unite(const Stretches& other) {
    std::vector<Stretch> all(stretches_.size() + other.stretches_.size());
    std::ranges::merge(stretches_, other.stretches_, all.begin());
    stretches_.clear();
    for (const auto& [start, end] : all) add(start, end);
    Duration total;
    for (const auto& [start, end] : stretches_) total += end - start;
    return total;
  }

 private:
  std::vector<Stretch> stretches_;
};

/// Adds `ranks` ranks that behave alike to `sums`, and returns the time for which each of them computes.
Duration add_ranks(const std::vector<TaskOutline>& tasks, const std::vector<Span>& spans, WideCount ranks, Sums& sums) {
  Stretches busy;
  std::array<Stretches, activity_count> communicating;
  Duration compute;
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    const auto& [start, underway, end] = spans[index];
    const TaskOutline& task = tasks[index];
    if (!task.computes) {
      if (end > underway) communicating[task.activity].add(underway, end);
      continue;
    }
    busy.add(start, end);
    compute += end - underway;
    sums.compute[task.activity] += ranks * (end - underway).count();
    if (underway == start) continue;
    sums.waiting_for_host += ranks * (underway - start).count();
    sums.host_paused += ranks * std::max(Duration(), underway - start - task.usual_wait).count();
  }

  // Where several kinds of communication are exposed at once, the first activity gets the time.
  Stretches any_communication;
  Duration communication;
  Duration covered = busy.unite({});
  for (int activity = 0; activity < activity_count; ++activity) {
    if (communicating[activity].empty()) continue;
    communicating[activity].sort();
    communication = any_communication.unite(communicating[activity]);
    const Duration before = std::exchange(covered, busy.unite(communicating[activity]));
    sums.exposed[activity] += ranks * (covered - before).count();
  }
  sums.communication += ranks * communication.count();
  return compute;
}

}  // namespace

Breakdown break_down(const Job& job, const Timeline& timeline, const Workers& workers) {
  Breakdown breakdown;
  Sums sums;
  std::vector<std::vector<TaskOutline>> outlines(job.programs.size());
  workers.for_each(length(outlines), [&](int index) { outlines[index] = outline(job.programs[index]); });
  const Partition& ranks = timeline.ranks;
  std::vector<Duration> compute_times(ranks.count());
  std::mutex mutex;
  workers.for_each(ranks.count(), [&](int index) {
    Sums own;
    const int program = job.program_of_rank[ranks.representatives[index]];
    compute_times[index] = add_ranks(outlines[program], timeline.spans[index], ranks.sizes[index], own);
    const std::scoped_lock lock(mutex);
    sums.add(own);
  });
  for (int index = 0; index < ranks.count(); ++index) {
    const Duration compute = compute_times[index];
    if (compute <= breakdown.longest_compute) continue;
    breakdown.longest_compute = compute;
    breakdown.busiest_rank = ranks.representatives[index];
  }

  const auto mean = [&](WideCount sum) { return Duration(static_cast<Count>(sum / length(ranks.class_of))); };
  const auto mean_by_activity = [&](std::span<const WideCount> parts, std::map<Activity, Duration>& means) {
    WideCount total = 0;
    for (int activity = 0; activity < activity_count; ++activity) {
      if (parts[activity] > 0) means[static_cast<Activity>(activity)] = mean(parts[activity]);
      total += parts[activity];
    }
    return mean(total);
  };
  breakdown.communication = mean(sums.communication);
  breakdown.waiting_for_host = mean(sums.waiting_for_host);
  breakdown.host_paused = mean(sums.host_paused);
  breakdown.longest_work = std::ranges::max(timeline.own_times);
  breakdown.compute = mean_by_activity(sums.compute, breakdown.compute_by_activity);
  breakdown.exposed_communication = mean_by_activity(sums.exposed, breakdown.exposed_by_activity);
  breakdown.idle = timeline.end - breakdown.compute - breakdown.exposed_communication;
  return breakdown;
}

std::vector<std::pair<std::string, Duration>> Breakdown::parts() const {
  std::vector<std::pair<std::string, Duration>> named;
  for (const Activity activity : {Activity::forward, Activity::backward, Activity::recompute, Activity::copy,
                                  Activity::optimizer, Activity::host_update, Activity::allocator}) {
    const auto found = compute_by_activity.find(activity);
    named.emplace_back(activity == Activity::copy          ? "copies"
                       : activity == Activity::host_update ? "update on the host"
                       : activity == Activity::allocator   ? "allocator's retries"
                                                           : activities.name(activity),
                       found == compute_by_activity.end() ? Duration() : found->second);
  }
  named.emplace_back("exposed communication", exposed_communication);
  named.emplace_back("waiting for the host", waiting_for_host);
  named.emplace_back("waiting for other ranks", idle - waiting_for_host);
  return named;
}

}  // namespace steptime::sim
