// Reads the option values whose syntax differs from a scenario's.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/units.hpp"

namespace steptime::cli {

/// Reads "10%" as 0.1.
double read_percentage(std::string_view option, const std::string& text);

/// A bare number is bytes, and K, M and G are powers of 1024, as in nccl-tests.
std::vector<Bytes> read_sizes(const std::vector<std::string>& words);

}  // namespace steptime::cli
