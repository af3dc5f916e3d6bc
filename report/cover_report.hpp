#pragma once

#include "sim/analysis/calibration_cover.hpp"

namespace steptime {

/// One sentence, to follow the word "Calibration".
std::string cover_text(const CalibrationCover& cover);
Json cover_json(const CalibrationCover& cover);
std::vector<std::string> cover_warnings(const CalibrationCover& cover);

}  // namespace steptime
