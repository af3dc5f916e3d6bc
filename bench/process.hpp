#pragma once

#include <string>
#include <vector>

#include "core/units.hpp"

namespace steptime::bench {

struct ProcessCost {
  Duration wall_time;
  Bytes peak_memory;
  std::string output;
};

/// The median of `runs` whole processes, from start to exit. Throws if one fails.
ProcessCost measure_process(const std::vector<std::string>& words, int runs);

}  // namespace steptime::bench
