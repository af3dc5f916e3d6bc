// Derives warnings and a calibration from a fit's constants and predictions.
#pragma once

#include "validate/fit/calibrate.hpp"

namespace steptime::validate {

/// Looks for signs that the measurements, or their descriptions, are wrong.
std::vector<std::string> find_warnings(const Fit& fit);

/// Records the fitted constants and what they were measured on, on top of any earlier calibration in the measurements'
/// scenarios.
sim::Calibration assemble_calibration(const Fit& fit);

}  // namespace steptime::validate
