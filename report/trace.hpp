#pragma once

#include <string>

#include "sim/analysis/prediction.hpp"

namespace steptime::report {

/// Every timeline from steptime begins with this text, which tells it from a profiler's trace.
inline constexpr std::string_view trace_opening = "{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n";

/// Returns the step in Chrome's trace format, which Perfetto opens. It has a process for each class of ranks that
/// behave alike (the first 64), a thread for each stream, and a counter of memory.
std::string trace_text(const sim::Prediction& prediction);

}  // namespace steptime::report
