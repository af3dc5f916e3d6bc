// One measurement line. Keys that it does not know are notes.
#pragma once

#include "validate/measurements/measurement.hpp"

namespace steptime::validate {

/// A line that states version 1 is reworded, so that it means what it did when it was written.
Value in_newest_version(const Value& line);

/// What a line measured, each without its scenario. Throws InputError, also if it measured nothing.
std::vector<Measurement> read_line(const Value& line);

/// Marks the small points of a sweep whose times were set by one thread's launches. Its platform must be filled in.
void mark_launch_bound(Measurement& sweep, const Value& line);

}  // namespace steptime::validate
