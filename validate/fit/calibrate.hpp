// Fits constants to measurements.
//
// Each family of constants has one unknown for each kind of hardware: the logarithm of a factor on its present values,
// in units of the family's doubt. A residual is the logarithm of predicted over measured, in units of what such a point
// is expected to miss by. All unknowns are fitted; those that the data does not determine are put back, and the rest
// are fitted again. A whole step alone moves only one factor on GPU and host time, and the rates of links.
// The last fit is repeated with each fifth of the points left out, to see how well it predicts them.
#pragma once

#include "validate/fit/comparison.hpp"

namespace steptime::validate {

struct ConstantChange {
  sim::Hardware hardware;
  const sim::Constant* constant;
  double before;
  /// Nothing if the data does not determine it.
  std::optional<double> after;
};

/// Values for each point of one measurement.
struct FittedMeasurement {
  const Measurement* measurement;
  std::vector<double> before;
  std::vector<double> after;
  /// Empty if there was only one point in all.
  std::vector<double> left_out;
};

struct Fit {
  /// It keeps what an earlier calibration of the measurements' scenarios had for other hardware.
  sim::Calibration calibration;
  /// The constants that the measurements depend on.
  std::vector<ConstantChange> constants;
  std::vector<FittedMeasurement> measurements;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// Keeps pointers to the measurements. Throws InputError if none is of a time.
Fit calibrate(const std::vector<Measurement>& measurements);

}  // namespace steptime::validate
