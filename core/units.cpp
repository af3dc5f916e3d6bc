#include "core/units.hpp"

#include <cmath>

#include "core/errors.hpp"

namespace steptime::inline core {

void throw_overflow() {
  throw InputError("too large to simulate: a time passes 106 days, or a size or count passes 9.2e18");
}

Count round_to_count(double value) {
  if (!(std::abs(value) < 9.2e18)) throw_overflow();
  return std::llround(value);
}

}  // namespace steptime::inline core
