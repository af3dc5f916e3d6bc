// How much of a prediction rests on measurements.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace steptime::sim {

struct CalibrationCoverage {
  /// The name of the calibration's file. It is empty without a calibration.
  std::string file;
  /// The hardware parts that the job uses, split into those with fitted constants and those that keep the defaults.
  std::vector<Part> calibrated;
  std::vector<Part> uncalibrated;
  /// Whether constants of memory were fitted, which does not make a part's times calibrated.
  bool has_memory = false;
  /// Where the job goes beyond what was measured.
  std::vector<std::string> extrapolations;
  /// Where the job's hardware differs from the hardware that was measured.
  std::vector<std::string> differences;
  /// The warnings that were given when the calibration was fitted.
  std::vector<std::string> warnings;
};

CalibrationCoverage assess_calibration(const Platform& platform, Bytes largest_collective, bool computes);

}  // namespace steptime::sim
