// One rank's step, drawn for a terminal.
#pragma once

#include <array>
#include <string>

#include "sim/analysis/prediction.hpp"

namespace steptime::report {

inline constexpr std::string_view lanes_legend =
    "F forward, B backward, r recompute, O optimizer, c copy, R reduce, G gather, = other, . waiting";

/// Returns two strings, for the rank's compute and its communication. Each has `columns` letters that together span
/// `full_width` of time.
std::array<std::string, 2> lane_letters(const sim::Prediction& prediction, Rank rank, Duration full_width, int columns);
/// Returns the lanes of `lane_letters` as two labelled lines that fill the screen.
std::string lanes_text(const sim::Prediction& prediction, Rank rank, Duration full_width);

}  // namespace steptime::report
