// Random numbers from hashes.
#pragma once

#include <cmath>
#include <numbers>

#include "core/hashing.hpp"

namespace steptime {

/// Strictly between zero and one.
inline double uniform(Seed draw) { return (static_cast<double>(draw >> 12U) + 0.5) / 0x1p52; }

/// By Box and Muller's method.
inline double standard_normal(Seed draw) {
  return std::sqrt(-2 * std::log(uniform(draw))) * std::cos(2 * std::numbers::pi * uniform(hash_of(draw)));
}

}  // namespace steptime
