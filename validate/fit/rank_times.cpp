#include "validate/fit/rank_times.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "core/statistics.hpp"

namespace steptime::validate {
namespace {

constexpr double notable_wait = 0.05;
constexpr double times_as_early = 3;

using CallKind = std::tuple<std::vector<Rank>, std::optional<Operation>, Bytes>;

/// Groups a trace's collectives by kind, with each group sorted by start time.
std::map<CallKind, std::vector<Interval>> calls_of(const ProfilerTrace& trace) {
  std::map<CallKind, std::vector<Interval>> calls;
  for (const TracedCollective& each : trace.collectives)
    calls[{each.members, each.operation, each.size}].push_back({each.start, each.start + each.duration});
  for (auto& [kind, intervals] : calls) std::ranges::sort(intervals, {}, &Interval::start);
  return calls;
}

/// Returns how much of `window` is covered by at least one of the intervals.
double covered(std::initializer_list<const std::vector<Interval>*> lists, const Interval& window) {
  std::vector<Interval> all;
  for (const std::vector<Interval>* list : lists) all.insert(all.end(), list->begin(), list->end());
  std::ranges::sort(all, {}, &Interval::start);
  double total = 0;
  double reached = window.start;
  for (const auto& [start, end] : all) {
    total += std::max(0.0, std::min(end, window.end) - std::max(start, reached));
    reached = std::max(reached, end);
  }
  return total;
}

/// Returns the span of the traced steps, extended to any GPU work that outlasts the host's last step.
Interval window_of(const ProfilerTrace& trace, const std::vector<Interval>& transfers) {
  Interval window{HUGE_VAL, -HUGE_VAL};
  for (const std::vector<Interval>* list : {&trace.steps, &trace.compute, &transfers}) {
    for (const auto& [start, end] : *list)
      window = {list == &trace.steps || trace.steps.empty() ? std::min(window.start, start) : window.start,
                std::max(window.end, end)};
  }
  return window.start < window.end ? window : Interval();
}

RankTimes split_step(const ProfilerTrace& trace, const std::vector<Interval>& transfers,
                     const std::vector<Interval>& waits) {
  const Interval window = window_of(trace, transfers);
  const auto in_a_step = [&](double microseconds) {
    return from_seconds(microseconds / 1e6 / std::max(1, length(trace.steps)));
  };
  const Duration step = in_a_step(window.end - window.start);
  const Duration compute = in_a_step(covered({&trace.compute}, window));
  const Duration or_transfer = in_a_step(covered({&trace.compute, &transfers}, window));
  const Duration or_waiting = in_a_step(covered({&trace.compute, &transfers, &waits}, window));
  return {.rank = trace.rank,
          .host = trace.host,
          .step = step,
          .compute = compute,
          .transfer = or_transfer - compute,
          .waiting = or_waiting - or_transfer,
          .other = step - or_waiting,
          .early = in_a_step(covered({&waits}, window))};
}

/// `early[trace][step]` is the share of that step which the trace's rank spent waiting for other ranks.
std::vector<Rank> find_late_ranks(const std::vector<ProfilerTrace>& traces,
                                  const std::vector<std::vector<double>>& early) {
  const std::size_t steps = std::ranges::min(early, {}, std::ranges::size).size();
  std::vector<std::size_t> late_steps(traces.size());
  for (std::size_t step = 0; step < steps; ++step) {
    std::vector<double> shares;
    shares.reserve(early.size());
    for (const std::vector<double>& own : early) shares.push_back(-own[step]);
    // A late rank waits least, so the upper of the two middle values is taken as the typical wait.
    const double usual = -lower_median(shares);
    for (std::size_t own = 0; own < early.size(); ++own)
      late_steps[own] += early[own][step] * times_as_early < usual && usual - early[own][step] > notable_wait ? 1 : 0;
  }
  std::vector<Rank> late;
  for (std::size_t own = 0; own < traces.size(); ++own) {
    if (5 * late_steps[own] >= 4 * steps) late.push_back(traces[own].rank);
  }
  return late;
}

}  // namespace

RankComparison compare_ranks(const std::vector<ProfilerTrace>& traces) {
  std::vector<std::map<CallKind, std::vector<Interval>>> calls;
  // The call count is part of the key, since traces with different counts of one kind do not cover the same calls.
  std::map<std::pair<CallKind, std::size_t>, std::pair<int, std::vector<double>>> shortest;
  for (const ProfilerTrace& trace : traces) {
    for (const auto& [kind, intervals] : calls.emplace_back(calls_of(trace))) {
      auto& [traces_with_call, durations] = shortest[{kind, intervals.size()}];
      ++traces_with_call;
      durations.resize(intervals.size(), HUGE_VAL);
      for (std::size_t index = 0; index < intervals.size(); ++index)
        durations[index] = std::min(durations[index], intervals[index].end - intervals[index].start);
    }
  }

  RankComparison comparison{.job_ranks = traces.front().ranks};
  double all = 0;
  std::vector<std::vector<double>> early(traces.size());
  for (std::size_t own = 0; own < traces.size(); ++own) {
    std::vector<Interval> transfers;
    std::vector<Interval> waits;
    for (const auto& [kind, intervals] : calls[own]) {
      const auto& [traces_with_call, durations] = shortest.at({kind, intervals.size()});
      // Sends and receives do not say who their peers are.
      const bool is_matched = traces_with_call > 1 && std::get<1>(kind).has_value();
      all += length(intervals);
      comparison.matched += is_matched ? length(intervals) : 0;
      for (std::size_t index = 0; index < intervals.size(); ++index) {
        const auto [start, end] = intervals[index];
        const double underway = is_matched ? end - durations[index] : start;
        waits.push_back({start, underway});
        transfers.push_back({underway, end});
      }
    }
    comparison.ranks.push_back(split_step(traces[own], transfers, waits));
    for (const Interval& step :
         traces[own].steps.empty() ? std::vector{window_of(traces[own], transfers)} : traces[own].steps)
      early[own].push_back(covered({&waits}, step) / std::max(1.0, step.end - step.start));
  }
  comparison.matched /= std::max(1.0, all);
  if (comparison.matched > 0.5) comparison.stragglers = find_late_ranks(traces, early);
  return comparison;
}

}  // namespace steptime::validate
