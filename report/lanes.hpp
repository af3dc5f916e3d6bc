// One rank's step, drawn for a terminal.
#pragma once

#include <string>

#include "sim/analysis/prediction.hpp"

namespace steptime {

inline constexpr std::string_view lanes_legend =
    "F forward, B backward, O optimizer, c copy, R reduce, G gather, = other collective, . waiting";

/// A line for the rank's compute and one for its communication. `full_width` of time fills the screen.
std::string lanes_text(const Prediction& prediction, Rank rank, Duration full_width);

}  // namespace steptime
