#pragma once

#include <string>

#include "sim/analysis/prediction.hpp"

namespace steptime {

/// The step in Chrome's trace format, which Perfetto opens: a process for each class of ranks (the first 64), a thread
/// for each stream, and a counter of memory.
std::string trace_text(const Prediction& prediction);

}  // namespace steptime
