// Times work that has already run once, and so is warm.
//
// A trial sets how many runs make a sample. All samples are then queued back to back, behind a pause that lets the host
// get ahead, as it is in training, and one unrecorded sample that brings the ranks into step and spends any burst
// allowance of the links. A sample takes as long as it does on its slowest rank.
#pragma once

#include "validate/runner/transport.hpp"

namespace steptime::validate {

struct Effort {
  int samples = 5;
  /// A sample has as many runs as fit in this time, limited by `max_runs` and by what the host can queue ahead.
  Duration sample_time = milliseconds(50);
  int max_runs = 50;
};

struct Timing {
  /// The time of one run, as the median over the samples.
  Duration time;
  /// The slowest sample minus the quickest, as a share of `time`.
  double spread = 0;
  /// The time that the host took to queue one run.
  Duration host_time;
  /// How many runs there were in all.
  int runs = 0;
  /// Each run's share of the pause that let the host get ahead.
  Duration head_start;

  /// Returns whether the host used up its lead and was still queueing near the end. If so, `time` may be the host's and
  /// not the GPU's.
  bool is_host_bound() const { return host_time - head_start > time.scaled(0.9); }
};

/// `enqueue` queues one run, which begins and ends on the compute stream. Every rank calls this at once. If `team` is
/// given, a sample takes as long as on the slowest rank of `team`, and other ranks are ignored.
Timing time_work(Transport& transport, const Effort& effort, const std::function<void()>& enqueue,
                 const std::vector<Rank>& team = {});

}  // namespace steptime::validate
