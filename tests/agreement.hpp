// How far `flow` is from `message` on one seeded random case: flow / message - 1, for whichever time is furthest off.
#pragma once

#include "sim/collectives/algorithms.hpp"
#include "tests/namespaces.hpp"

namespace steptime::testing {

enum class Sizes {
  large,   ///< Latency is under 2% of the time, and a pipeline has 128 slices or more.
  sliced,  ///< A ring's step has that many slices too, on an ideal network as well, so it is far larger than the slots.
  any      ///< From 1 KiB to 256 MiB.
};

double lone_collective_gap(int seed, int max_ranks, Algorithm algorithm, Sizes sizes);

/// Two or three rings, each of 8 ranks or more, that start together on different communicators.
double concurrent_rings_gap(int seed, int max_ranks, Sizes sizes);

double whole_step_gap(int seed);

}  // namespace steptime::testing
