// Plain text for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/report.hpp"

namespace steptime::report {

inline constexpr std::size_t screen_width = 100;

/// Returns `label` padded to `indent`, followed by `text` wrapped to the rest of the screen and a newline.
std::string paragraph(std::string_view label, std::string_view text, std::size_t indent);

/// `alignment` has a '<' or a '>' for each column.
std::string table(const std::vector<Row>& rows, std::string_view alignment, std::string_view margin = {});

/// Formats a share as a percentage with one decimal place.
std::string percent(double share);

/// Returns a bar of '#' characters, which is 20 long for a share of 1.
std::string bar(double share);

}  // namespace steptime::report
