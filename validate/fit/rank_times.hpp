// Where each rank's step went, from the profiler traces of several ranks of one job.
//
// A collective ends on all its ranks together, so the last rank to enter has the shortest duration. That is taken as
// the transfer, and the rest of another rank's duration as waiting. So the hosts' clocks need not agree. Collectives
// are matched by their order among those of the same group, operation and size.
//
// Ranks are stragglers if they are at most half of those traced, and the median rank waits over three times as long as
// they do, and longer by 5% of the step. That must hold in four steps of five, since chance makes some rank the last in
// each step.
#pragma once

#include "validate/measurements/profiler_trace.hpp"

namespace steptime::validate {

/// One rank's times, averaged over the traced steps. `compute`, `transfer`, `waiting` and `other` add up to `step`.
struct RankTimes {
  Rank rank = 0;
  std::string host;
  Duration step;
  Duration compute;
  Duration transfer;
  Duration waiting;
  /// The time in which nothing ran, for example while the host was loading data.
  Duration other;
  /// The time that this rank spent in collectives before the last rank arrived. Compute may have hidden some of it.
  Duration early;
};

struct RankComparison {
  std::vector<RankTimes> ranks;
  /// The world size of the job, including ranks that were not traced.
  int job_ranks = 0;
  /// The ranks that the others wait for.
  std::vector<Rank> stragglers;
  /// The share of the collectives that were also found in another rank's trace.
  double matched = 0;
};

/// Needs at least two traces.
RankComparison compare_ranks(const std::vector<ProfilerTrace>& traces);

}  // namespace steptime::validate
