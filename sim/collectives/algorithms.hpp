#pragma once

#include "sim/collectives/schedule.hpp"

namespace steptime {

enum class Algorithm { ring };
inline constexpr auto algorithms = vocabulary<Algorithm>("algorithm", "ring");

/// N - 1 steps of S / N to reduce-scatter or all-gather, and both for an all-reduce (Patarasuk and Yuan, 2009).
/// A broadcast is a pipeline along the ring.
Schedule ring_schedule(const Shape& shape);

inline Schedule make_schedule(Algorithm /*algorithm*/, const Shape& shape) { return ring_schedule(shape); }

}  // namespace steptime
