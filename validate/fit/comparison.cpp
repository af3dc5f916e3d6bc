#include "validate/fit/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "core/statistics.hpp"
#include "sim/analysis/collective_sweep.hpp"
#include "sim/analysis/prediction.hpp"
#include "sim/compute/device_times.hpp"

namespace steptime::validate {
namespace {

std::vector<Bytes> sizes_of(const Measurement& measurement) {
  std::vector<Bytes> sizes;
  sizes.reserve(measurement.points.size());
  for (const Point& point : measurement.points) sizes.push_back(point.size);
  return sizes;
}

/// A burst of calls ends before the power limit has had its whole effect. Half of it shows in kernels this long, as
/// fitted to tables of matmuls that were timed both ways.
constexpr sim::Seconds half_throttled{1.5e-3};

std::vector<double> kernel_times(const Measurement& measurement, topologies::Gpu gpu) {
  gpu.kernels = gpu.kernels.alone();
  gpu.flat_efficiency.reset();
  const sim::DeviceTimes times(std::move(gpu));
  std::vector<double> values;
  for (const Point& point : measurement.points) {
    sim::KernelTime load;
    for (const models::Kernel& kernel : point.kernels) load += times.time_at_full_clock(kernel);
    const double clock =
        std::pow(times.clock_under(load), point.is_burst ? load.total / (load.total + half_throttled) : 1);
    double& time = values.emplace_back();
    for (const models::Kernel& kernel : point.kernels) time += seconds(times.time(kernel, clock));
  }
  return values;
}

double peak_in(const sim::MemoryReport& memory, const Measurement& measurement) {
  if (measurement.points.front().ran_out) {
    const Bytes needed = memory.peak_allocated() + memory.outside_allocator();
    return real((memory.fits() ? needed : std::max(needed, memory.capacity)).count());
  }
  const std::array peaks{memory.peak_allocated(), memory.peak_reserved, memory.peak_device()};
  return real(peaks.at(static_cast<std::size_t>(measurement.memory_kind)).count());
}

}  // namespace

std::vector<double> estimate(const Measurement& measurement, const sim::Platform& platform) {
  std::vector<double> values;
  if (measurement.is_of_step()) {
    sim::Scenario scenario = *measurement.scenario;
    scenario.platform = platform;
    values.push_back(measurement.subject == Subject::step ? seconds(sim::predict_to_end(scenario).step_time)
                                                          : peak_in(sim::build_job(scenario).memory, measurement));
  } else if (measurement.subject == Subject::collective) {
    for (const Duration time : sim::times_alone(platform, measurement.operation, sizes_of(measurement)))
      values.push_back(seconds(time));
  } else {
    values = kernel_times(measurement, platform.cluster.gpu());
  }
  return values;
}

Comparison compare(const Measurement& measurement) try {
  const sim::Platform& platform = measurement.platform();
  if (measurement.is_of_step()) {
    const sim::Prediction prediction = sim::predict_to_end(*measurement.scenario);
    const double value =
        measurement.subject == Subject::step ? seconds(prediction.step_time) : peak_in(prediction.memory, measurement);
    return {&measurement, {value}, prediction.calibration};
  }
  if (measurement.subject != Subject::collective)
    return {&measurement, estimate(measurement, platform), sim::assess_calibration(platform, Bytes(), true)};
  const sim::CollectiveSweep sweep = sim::sweep_collective(platform, measurement.operation, sizes_of(measurement));
  Comparison comparison{&measurement, {}, sweep.calibration};
  for (const sim::SweepPoint& point : sweep.points) comparison.predicted.push_back(seconds(point.time));
  return comparison;
} catch (const InputError& error) {
  throw InputError(measurement.source + ": " + error.what());
}

std::vector<Comparison> compare(const std::vector<Measurement>& measurements, const Progress& progress) {
  std::vector<Comparison> comparisons;
  std::map<Measurement::Question, std::size_t> first_to_ask;
  for (const Measurement& measurement : measurements) {
    const auto [first, is_new] = first_to_ask.try_emplace(measurement.question(), comparisons.size());
    comparisons.push_back(is_new ? compare(measurement) : comparisons[first->second]);
    comparisons.back().measurement = &measurement;
    progress(real(length(comparisons)) / length(measurements));
  }
  return comparisons;
}

std::optional<double> relative_error(const Point& point, double predicted) {
  if (point.launch_bound && predicted <= point.value) return std::nullopt;
  return point.ran_out ? std::min(0.0, predicted / point.value - 1) : predicted / point.value - 1;
}

void ErrorSummary::add(const std::vector<Point>& measured, const std::vector<double>& predicted) {
  for (std::size_t index = 0; index < predicted.size(); ++index) {
    const std::optional<double> error = relative_error(measured[index], predicted[index]);
    if (!error) continue;
    ++points;
    misses_a_failure = misses_a_failure || (measured[index].ran_out && *error < 0);
    total += std::abs(*error);
    signed_total += *error;
    if (std::abs(*error) > std::abs(worst)) worst = *error;
  }
}

ErrorSummary summarise(const std::vector<Comparison>& comparisons) {
  ErrorSummary summary;
  for (const Comparison& comparison : comparisons) summary.add(comparison.measurement->points, comparison.predicted);
  return summary;
}

std::map<Subject, SeriesErrors> summarise_by_series(const std::vector<Comparison>& comparisons) {
  std::map<Subject, SeriesErrors> errors;
  if (std::ranges::all_of(comparisons, [](const Comparison& each) { return each.measurement->series.empty(); }))
    return errors;
  for (const auto& [measurement, predicted, calibration] : comparisons)
    errors[measurement->subject][measurement->series.empty() ? "(unnamed)" : measurement->series].add(
        measurement->points, predicted);
  return errors;
}

double median_error(const SeriesErrors& errors) {
  std::vector<double> means;
  for (const auto& [series, summary] : errors) means.push_back(summary.mean());
  return median(means);
}

}  // namespace steptime::validate
