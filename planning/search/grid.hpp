// The rows of a sweep.
#pragma once

#include <string>
#include <vector>

#include "core/limits.hpp"

namespace steptime::planning {

/// Each of `axes` is `path=values`, with commas between the values. A value is as for --set, or a range: `1..8`,
/// `0..1:0.25`, `1..128:x2`, or with a unit, `100..400:100 Gbit/s`.
///
/// Returns the assignments of every combination, with the last axis changing fastest. Throws InputError.
std::vector<std::vector<std::string>> expand_grid(const std::vector<std::string>& axes);

}  // namespace steptime::planning
