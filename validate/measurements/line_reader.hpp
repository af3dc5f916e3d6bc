// Reads one measurement line. Unknown keys are treated as notes.
#pragma once

#include "validate/measurements/measurement.hpp"

namespace steptime::validate {

/// Rewrites a line that states version 1, so that it still means what it did when it was written.
Value in_newest_version(const Value& line);

/// Returns a line's measurements, without their scenarios. Throws InputError if the line is invalid or measures
/// nothing.
std::vector<Measurement> read_line(const Value& line);

/// Marks the small points of a sweep whose times were set by one thread launching on several GPUs. The sweep's platform
/// must already be filled in.
void mark_launch_bound(Measurement& sweep, const Value& line);

}  // namespace steptime::validate
