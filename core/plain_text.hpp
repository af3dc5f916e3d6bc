#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace steptime {

/// With any kind of line ending, and with no-break spaces made plain.
std::vector<std::string> lines_of(std::string_view text);
std::vector<std::string> words_of(std::string_view line);

}  // namespace steptime
