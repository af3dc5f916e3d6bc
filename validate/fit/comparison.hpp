// Predictions beside measurements.
#pragma once

#include <cmath>

#include "sim/analysis/calibration_coverage.hpp"
#include "validate/measurements/measurement.hpp"

namespace steptime::validate {

/// A value for each point, had the measurement been taken on `platform`. A fit calls this often, so a collective's time
/// is its Plan's, and is not simulated.
std::vector<double> estimate(const Measurement& measurement, const sim::Platform& platform);

/// Predicted over measured, less one. Nothing where the measurement is only a bound, which the prediction keeps.
std::optional<double> relative_error(const Point& point, double predicted);

struct Comparison {
  const Measurement* measurement;
  /// As `run` and `collective` give them.
  std::vector<double> predicted;
  sim::CalibrationCoverage calibration;
};

Comparison compare(const Measurement& measurement);
std::vector<Comparison> compare(const std::vector<Measurement>& measurements);

struct ErrorSummary {
  int points = 0;
  double total = 0;
  /// With its sign.
  double worst = 0;
  double signed_total = 0;

  void add(const std::vector<Point>& measured, const std::vector<double>& predicted);
  /// Of the errors' sizes.
  double mean() const { return points > 0 ? total / points : 0; }
  double bias() const { return points > 0 ? signed_total / points : 0; }
  bool is_within(double tolerance) const { return std::abs(worst) <= tolerance; }
};

ErrorSummary summarise(const std::vector<Comparison>& comparisons);

/// Of one subject, by the series that measurements name.
using SeriesErrors = std::map<std::string, ErrorSummary>;
std::map<Subject, SeriesErrors> summarise_by_series(const std::vector<Comparison>& comparisons);
/// Of the series' mean errors, so that no large series dominates.
double median_error(const SeriesErrors& errors);

}  // namespace steptime::validate
