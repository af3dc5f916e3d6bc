#pragma once

#include <string>

#include "sim/analysis/prediction.hpp"

namespace steptime::report {

/// How every timeline begins, which tells it from a profiler's trace.
inline constexpr std::string_view trace_opening = "{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n";

/// The step in Chrome's trace format, which Perfetto opens: a process for each class of ranks (the first 64), a thread
/// for each stream, and a counter of memory.
std::string trace_text(const sim::Prediction& prediction);

}  // namespace steptime::report
