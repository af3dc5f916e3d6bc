// What is kept of many steps of one job. Each step begins with all ranks together.
#pragma once

#include "sim/engine/timeline.hpp"

namespace steptime::sim {

/// The running mean and standard error of a series of times, in seconds.
class Tally {
 public:
  void add(double value);
  double mean() const { return sum_ / count_; }
  /// Returns the standard error of the mean, which is zero for a single value.
  double standard_error() const;

 private:
  int count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

struct StepSeries {
  /// The time of each step.
  std::vector<Duration> times;
  Tally tally;
  /// For each class of ranks, the time per step for which it computed or waited for its own host.
  std::vector<Tally> own_times;

  void add(const Timeline& timeline);
  /// Returns the step at the quantile `share` of the step times, so 0.5 gives the median step.
  int step_at(double share) const;
  Duration time_at(double share) const { return times[step_at(share)]; }
};

}  // namespace steptime::sim
