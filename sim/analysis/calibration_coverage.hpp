// How much of a prediction rests on measurements.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace steptime::sim {

struct CalibrationCoverage {
  /// Empty without a calibration.
  std::string file;
  /// Of the parts that the job uses, those that have fitted constants and those that keep the defaults.
  std::vector<Part> calibrated;
  std::vector<Part> uncalibrated;
  /// Where the job goes beyond what was measured.
  std::vector<std::string> extrapolations;
  /// Where its hardware is not what was measured.
  std::vector<std::string> differences;
  /// The fit's own.
  std::vector<std::string> warnings;
};

CalibrationCoverage assess_calibration(const Platform& platform, Bytes largest_collective, bool computes);

}  // namespace steptime::sim
