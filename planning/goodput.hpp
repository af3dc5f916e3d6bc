// The share of wall time that ends up as training, when nodes fail at random and the job restarts from a checkpoint.
//
// With a mean time M between the job's failures, a restart of R and a blocking checkpoint of C, work of T takes
//
//   M exp(R / M) (exp((T + C) / M) - 1)
//
// on average (Daly, 2006), and that is least for each unit of work where (1 - T / M) exp((T + C) / M) = 1. Where C and
// R are small beside M, that T is Young's sqrt(2 C M), and the share that is lost is C / T + (T / 2 + R) / M.
#pragma once

#include "sim/scenario/campaign.hpp"

namespace steptime {

struct Goodput {
  double share = 1;
  /// Seconds. Absent where nothing fails.
  std::optional<double> between_failures;
  /// Seconds of work. Absent where no checkpoint is taken.
  std::optional<double> checkpoint_interval;
};

Goodput estimate_goodput(const Campaign& campaign, double nodes);

}  // namespace steptime
