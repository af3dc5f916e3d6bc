// Where each rank's step went, from the profiler traces of several ranks of one job.
//
// A collective ends on all its ranks together, so the last rank to enter has the shortest duration. That is taken as
// the transfer, and the rest of another rank's duration as waiting. So the hosts' clocks need not agree. Collectives
// are matched by their order among those of the same group, operation and size.
//
// Ranks straggle if they are at most half of those traced, and the usual rank is early by three times as long as they
// are, and by 5% of the step more. That must hold in four steps of five,
// since chance makes some rank the last in each.
#pragma once

#include "validate/measurements/profiler_trace.hpp"

namespace steptime::validate {

/// Means over the traced steps. The four parts add up to the step.
struct RankTimes {
  Rank rank = 0;
  std::string host;
  Duration step;
  Duration compute;
  Duration transfer;
  Duration waiting;
  /// Nothing ran: the host was loading data, say.
  Duration other;
  /// By how long it came before the last rank, while in any collective. Compute may have hidden some of it.
  Duration early;
};

struct RankComparison {
  std::vector<RankTimes> ranks;
  /// In the whole job.
  int job_ranks = 0;
  /// Those that the others wait for.
  std::vector<Rank> stragglers;
  /// Of the collectives, the share that were found in another rank's trace too.
  double matched = 0;
};

/// Of two traces or more.
RankComparison compare_ranks(const std::vector<ProfilerTrace>& traces);

}  // namespace steptime::validate
