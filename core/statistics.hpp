// Medians and bisection, from Boost.Math, whose headers are too slow to include everywhere.
#pragma once

#include <functional>
#include <vector>

namespace steptime::inline core {

// `values` must not be empty.
double mean(const std::vector<double>& values);
double median(std::vector<double> values);
/// For an even count, returns the lower of the two middle values. Of two ranks' times, that is not the straggler's.
double lower_median(std::vector<double> values);

/// Where a trial value lies relative to the value that is sought.
enum class Side { below = -1, close_enough = 0, above = 1 };

struct Bracket {
  double low;
  double high;
};

/// Halves a bracket of positive numbers on a logarithmic scale, until its ends are within `ratio` of each other. The
/// initial ends are assumed to lie below and above the value that is sought, and are not evaluated.
Bracket bisect(Bracket bracket, double ratio, const std::function<Side(double)>& side_of);

}  // namespace steptime::inline core
