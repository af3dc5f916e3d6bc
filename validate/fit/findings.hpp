// What follows from a fit's constants and predictions.
#pragma once

#include "validate/fit/calibrate.hpp"

namespace steptime::validate {

/// Signs that the measurements, or their descriptions, are wrong.
std::vector<std::string> find_warnings(const Fit& fit);

/// The fitted constants and what they were measured on, over any earlier calibration of the measurements' scenarios.
sim::Calibration assemble_calibration(const Fit& fit);

}  // namespace steptime::validate
