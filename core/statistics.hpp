#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace steptime {

// `values` must not be empty.
inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return std::midpoint(values[values.size() / 2], values[(values.size() - 1) / 2]);
}

inline double mean(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

}  // namespace steptime
