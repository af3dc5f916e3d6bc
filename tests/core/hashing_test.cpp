#include <cmath>
#include <numbers>

#include "tests/support.hpp"

namespace steptime::testing {

TEST_CASE("A normal sample lies at its draw's quantile, in the tails too", "[core]") {
  double worst = 0;
  for (int index = 0; index < 20'000; ++index) {
    // The shift carries some of the draws far into the lower tail.
    const Seed draw = hash_of(index) >> (index % 2 == 0 ? 0 : index % 50);
    const double sample = standard_normal(draw);
    const double density = std::exp(-sample * sample / 2) / std::sqrt(2 * std::numbers::pi);
    worst = std::max(worst, std::abs(std::erfc(-sample / std::numbers::sqrt2) / 2 - uniform(draw)) / density);
  }
  CHECK(worst < 2e-4);
}

}  // namespace steptime::testing
