#include "core/statistics.hpp"

#include <cmath>

#include <boost/math/statistics/univariate_statistics.hpp>
#include <boost/math/tools/roots.hpp>

namespace steptime::inline core {

double mean(const std::vector<double>& values) { return boost::math::statistics::mean(values); }
double median(std::vector<double> values) { return boost::math::statistics::median(values); }

double lower_median(std::vector<double> values) {
  if (values.size() % 2 == 0) values.push_back(-HUGE_VAL);
  return median(std::move(values));
}

Bracket bisect(Bracket bracket, double ratio, const std::function<Side(double)>& side_of) {
  const double low = std::log(bracket.low);
  const double high = std::log(bracket.high);
  const auto sign = [&](double logarithm) {
    return static_cast<double>(logarithm == low    ? Side::below
                               : logarithm == high ? Side::above
                                                   : side_of(std::exp(logarithm)));
  };
  const auto [first, last] =
      boost::math::tools::bisect(sign, low, high, [&](double from, double to) { return to - from <= std::log(ratio); });
  return {std::exp(first), std::exp(last)};
}

}  // namespace steptime::inline core
