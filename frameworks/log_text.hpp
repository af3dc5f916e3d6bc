// Finds numbers and times in a log's lines, whichever tool wrote them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace steptime::frameworks {

/// Returns what follows the marker, which is empty if the line lacks it.
std::string_view after(std::string_view line, std::string_view marker);
/// Reads the number at the start of the text, after any punctuation. Commas may group its digits.
std::optional<double> leading_number(std::string_view text);
std::optional<double> number_after(std::string_view line, std::string_view marker);
std::optional<double> first_number(const std::vector<std::string>& lines, std::string_view marker);
/// Reads a duration such as 58:07, 1:05:36 or "9 days, 21:49:18".
std::optional<double> clock_seconds(std::string_view text);
/// Reads a line's first time stamp of the form 2025-03-04 00:44:44,441, whose fraction is optional.
std::optional<double> time_stamp(std::string_view line);
std::string without_colours(std::string_view text);

}  // namespace steptime::frameworks
