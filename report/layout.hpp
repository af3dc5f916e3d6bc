// Plain text for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/report.hpp"

namespace steptime::report {

inline constexpr std::size_t screen_width = 100;

/// `label`, padded to `indent`, and then `text` folded into the rest of the screen. Ends with a newline.
std::string paragraph(std::string_view label, std::string_view text, std::size_t indent);

/// `alignment` has a '<' or a '>' for each column.
std::string table(const std::vector<Row>& rows, std::string_view alignment, std::string_view margin = {});

/// To one decimal place.
std::string percent(double share);

/// A bar of `share` of 20 characters.
std::string bar(double share);

}  // namespace steptime::report
