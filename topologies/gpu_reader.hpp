#pragma once

#include "core/section.hpp"
#include "topologies/gpu.hpp"

namespace steptime {

/// Reads the `gpu` of `owner`: a preset, and any overrides.
Gpu read_gpu(Section& owner);

/// From 1 kB/s to 100 TB/s, which keeps the arithmetic of link sharing in range.
Bandwidth read_bandwidth(const Value& value);

/// Above zero, and at most one.
double read_share(const Value& value);

}  // namespace steptime
