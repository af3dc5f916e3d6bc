// Repeatable randomness: a draw is a hash of the seed and of what it is for, so no result depends on an order of draws.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace steptime::inline core {

using Seed = std::uint64_t;

/// The finaliser of SplitMix64 (Steele, Lea and Flood, 2014), applied once for each value.
template <class... Values>
constexpr std::uint64_t hash_of(Values... values) {
  std::uint64_t state = 0;
  for (const std::uint64_t value : {static_cast<std::uint64_t>(values)...}) {
    state += value + 0x9e3779b97f4a7c15U;
    state = (state ^ (state >> 30U)) * 0xbf58476d1ce4e5b9U;
    state = (state ^ (state >> 27U)) * 0x94d049bb133111ebU;
    state ^= state >> 31U;
  }
  return state;
}

/// Returns a uniform sample strictly between zero and one.
inline double uniform(Seed draw) { return (static_cast<double>(draw >> 12U) + 0.5) / 0x1p52; }

/// Returns the standard normal sample whose quantile is uniform(draw), to within 2e-4.
double standard_normal(Seed draw);

}  // namespace steptime::inline core
