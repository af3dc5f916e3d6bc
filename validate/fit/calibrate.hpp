// Fits constants to measurements.
//
// Each family of constants has one unknown for each kind of hardware: the logarithm of a factor on its present values,
// in units of the family's prior sigma. A residual is the logarithm of predicted over measured, in units of what such a
// point is expected to miss by. All unknowns are fitted; those that the data does not determine are put back, and the
// rest are fitted again. A whole step moves the factors on each kind of kernel and on the host, and the rates of links.
// It cannot tell them apart, so they share its gap, by their sigmas and by how much of the step each one takes.
// Peaks of memory, and jobs that ran out of it, move the context and a factor on a step's allocations.
// The last fit is repeated with each fifth of the points left out, to see how well it predicts them.
#pragma once

#include "validate/fit/comparison.hpp"

namespace steptime::validate {

struct ConstantChange {
  sim::Hardware hardware;
  const sim::Constant* constant;
  double before;
  /// The fitted value, or nullopt if the data does not determine the constant.
  std::optional<double> after;
};

/// The predictions for each point of one measurement, before and after the fit.
struct FittedMeasurement {
  const Measurement* measurement;
  std::vector<double> before;
  std::vector<double> after;
  /// Each point's prediction from a fit that left that point out. Empty if the whole fit had only one point.
  std::vector<double> left_out;
};

struct Fit {
  /// The new calibration. For other hardware, it keeps what an earlier calibration in the measurements' scenarios had.
  sim::Calibration calibration;
  /// The constants that the measurements depend on.
  std::vector<ConstantChange> constants;
  std::vector<FittedMeasurement> measurements;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// The result keeps pointers into `measurements`. Throws InputError if there is nothing to fit.
Fit calibrate(const std::vector<Measurement>& measurements, const Progress& progress = {});

}  // namespace steptime::validate
