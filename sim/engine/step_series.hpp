// What is kept of many steps of one job. Each begins with all ranks together.
#pragma once

#include "sim/engine/program.hpp"
#include "sim/engine/timeline.hpp"

namespace steptime::sim {

/// Of seconds.
class Tally {
 public:
  void add(double value);
  double mean() const { return sum_ / count_; }
  /// Of the mean; zero for one value.
  double standard_error() const;

 private:
  int count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

struct StepSeries {
  /// By step.
  std::vector<Duration> times;
  Tally tally;
  /// By class of rank: the time of a step for which it computed or waited for its own host.
  std::vector<Tally> own_times;

  void add(const Job& job, const Timeline& timeline);
  /// The step whose time that share of the steps do not exceed.
  int step_at(double share) const;
  Duration time_at(double share) const { return times[step_at(share)]; }
};

}  // namespace steptime::sim
