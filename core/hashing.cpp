#include "core/hashing.hpp"

#include <array>
#include <cmath>
#include <numbers>

namespace steptime::inline core {
namespace {

constexpr int intervals = 2048;
/// The quantile bends too sharply for the table in this many intervals at each end.
constexpr int tail_intervals = 16;

/// Solves log(cdf(z)) = log(share) by Newton's method, which converges from any start since log(cdf) is concave.
double normal_quantile(double share) {
  if (share > 0.5) return -normal_quantile(1 - share);
  double z = -std::sqrt(-2 * std::log(2 * share));
  for (int iteration = 0; iteration < 5; ++iteration) {
    const double below = std::erfc(-z / std::numbers::sqrt2) / 2;
    const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    z -= std::log(below / share) * below / density;
  }
  return z;
}

}  // namespace

double standard_normal(Seed draw) {
  // Jitter draws once for each task of each rank, and a table is several times as quick as the Box-Muller method.
  static const auto quantiles = [] {
    std::array<double, intervals> table{};
    for (int index = 1; index < intervals; ++index)
      table[index] = normal_quantile(static_cast<double>(index) / intervals);
    return table;
  }();
  const double place = uniform(draw) * intervals;
  const int index = static_cast<int>(place);
  if (index < tail_intervals || index >= intervals - tail_intervals) return normal_quantile(uniform(draw));
  return quantiles[index] + (place - index) * (quantiles[index + 1] - quantiles[index]);
}

}  // namespace steptime::inline core
