// Where a step's time goes. At each instant a rank is computing; or else idle, if its compute waits only for the host;
// or else communicating, if it copies to or from the host or one of its collectives has all its members; or else idle,
// waiting for other ranks.
#pragma once

#include <map>

#include "core/parallel.hpp"
#include "sim/engine/program.hpp"
#include "sim/engine/timeline.hpp"

namespace steptime::sim {

/// Times are means over the ranks. `compute`, `exposed_communication` and `idle` add up to the step time.
struct Breakdown {
  Duration compute;
  Duration exposed_communication;
  Duration idle;
  /// The part of `idle` for which compute waits only for the host.
  Duration waiting_for_host;
  /// The part of `waiting_for_host` beyond what the host needed to issue the work.
  Duration host_paused;
  std::map<Activity, Duration> compute_by_activity;
  std::map<Activity, Duration> exposed_by_activity;
  /// The time for which any collective is under way, overlapped or not.
  Duration communication;
  /// The rank that computes longest, and for how long.
  Rank busiest_rank = 0;
  Duration longest_compute;
  /// The longest that any rank computes or waits for its own host.
  Duration longest_work;

  /// Named parts that add up to the step time, in the same order for every job.
  std::vector<std::pair<std::string, Duration>> parts() const;
};

Breakdown break_down(const Job& job, const Timeline& timeline, const Workers& workers = Workers::alone());

}  // namespace steptime::sim
