#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/units.hpp"

namespace steptime::bench {

struct ProcessCost {
  Duration wall_time;
  Bytes peak_memory;
  std::string output;
};

/// Runs `work` in a child process. Throws if that fails.
ProcessCost measure_child(const std::function<void()>& work);

/// The median of `runs` whole processes, from start to exit. Throws if one fails.
ProcessCost measure_process(std::vector<std::string> words, int runs);

}  // namespace steptime::bench
