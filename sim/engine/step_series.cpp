#include "sim/engine/step_series.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace steptime::sim {

void Tally::add(double value) {
  ++count_;
  sum_ += value;
  squares_ += value * value;
}

double Tally::standard_error() const {
  return count_ < 2 ? 0 : std::sqrt(std::max(0.0, squares_ / count_ - mean() * mean()) / (count_ - 1));
}

void StepSeries::add(const Timeline& timeline) {
  times.push_back(timeline.end);
  tally.add(seconds(timeline.end));
  own_times.resize(timeline.ranks.count());
  for (int index = 0; index < length(own_times); ++index) own_times[index].add(seconds(timeline.own_times[index]));
}

int StepSeries::step_at(double share) const {
  std::vector<int> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int step) { return times[step]; });
  return order[std::max(0, static_cast<int>(std::ceil(share * length(times))) - 1)];
}

}  // namespace steptime::sim
