// One rank's step, drawn for a terminal or a page.
#pragma once

#include <string>

#include "core/report.hpp"
#include "sim/analysis/prediction.hpp"

namespace steptime::report {

inline constexpr std::string_view lanes_legend =
    "F forward, B backward, r recompute, O optimizer, c copy, R reduce, G gather, = other, . waiting";

/// Adds the lane of a rank's compute, or else of its communication, to a page's timeline. A lane with thousands of
/// tasks has those of one kind merged across ever wider gaps, until it is small enough.
void add_lane(const sim::Prediction& prediction, Rank rank, bool computes, std::string name, Report::Lanes& timeline);
/// Returns the rank's compute and its communication as two labelled lines, which span `full_width` of time.
std::string lanes_text(const sim::Prediction& prediction, Rank rank, Duration full_width);

}  // namespace steptime::report
