// Medians and bisection, from Boost.Math, whose headers are too slow to include everywhere.
#pragma once

#include <functional>
#include <vector>

namespace steptime::inline core {

// `values` must not be empty.
double mean(const std::vector<double>& values);
double median(std::vector<double> values);
/// Of an even count, the lower of the two middle values. Among two ranks, that is the one which is not slow.
double lower_median(std::vector<double> values);

/// Where a tried value lies from the one that is sought.
enum class Side { below = -1, close_enough = 0, above = 1 };

struct Bracket {
  double low;
  double high;
};

/// Halves a bracket of positive numbers on a logarithmic scale, until its ends are within `ratio` of each other. The
/// ends that it starts with are taken to lie below and above, and are not tried.
Bracket bisect(Bracket bracket, double ratio, const std::function<Side(double)>& side_of);

}  // namespace steptime::inline core
