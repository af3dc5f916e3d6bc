// Compares predictions with measurements, and summarises the errors.
#pragma once

#include <cmath>

#include "core/progress.hpp"
#include "sim/analysis/calibration_coverage.hpp"
#include "validate/measurements/measurement.hpp"

namespace steptime::validate {

/// Predicts each point as if the measurement had been taken on `platform`. A fit calls this often, so a collective's
/// time comes from its CollectivePlan and is not simulated.
std::vector<double> estimate(const Measurement& measurement, const sim::Platform& platform);

/// Returns predicted / measured - 1, or nullopt if the point is only an upper bound and the prediction is within it.
/// A job that ran out of memory has no error if it was predicted to.
std::optional<double> relative_error(const Point& point, double predicted);

struct Comparison {
  const Measurement* measurement;
  /// The prediction for each point, as `steptime run` or `steptime collective` would give it.
  std::vector<double> predicted;
  sim::CalibrationCoverage calibration;
};

Comparison compare(const Measurement& measurement);
std::vector<Comparison> compare(const std::vector<Measurement>& measurements, const Progress& progress = {});

struct ErrorSummary {
  int points = 0;
  double total = 0;
  /// The relative error of the largest magnitude, with its sign.
  double worst = 0;
  double signed_total = 0;
  /// A job that ran out of memory was predicted to fit, which no tolerance allows.
  bool misses_a_failure = false;

  void add(const std::vector<Point>& measured, const std::vector<double>& predicted);
  /// Returns the mean absolute relative error.
  double mean() const { return points > 0 ? total / points : 0; }
  double bias() const { return points > 0 ? signed_total / points : 0; }
  bool is_within(double tolerance) const { return std::abs(worst) <= tolerance && !misses_a_failure; }
};

ErrorSummary summarise(const std::vector<Comparison>& comparisons);

/// The errors for one subject, keyed by Measurement::series.
using SeriesErrors = std::map<std::string, ErrorSummary>;
std::map<Subject, SeriesErrors> summarise_by_series(const std::vector<Comparison>& comparisons);
/// Returns the median of the series' mean errors, so that no large series dominates.
double median_error(const SeriesErrors& errors);

}  // namespace steptime::validate
