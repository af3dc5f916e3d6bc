// Simulates the obvious changes to a scenario, one at a time and at the same global batch.
#pragma once

#include "core/parallel.hpp"
#include "planning/result.hpp"

namespace steptime::planning {

struct Advice {
  /// The assignments to make, in the syntax of --set.
  std::vector<std::string> changes;
  /// What else the change costs or affects. It may be empty.
  std::string caveat;
  Result outcome;
  /// The relative gain in throughput: 0.1 is 10% more.
  double gain = 0;
};

/// Returns the changes that fit in memory and gain 1% or more, the best first. For a job that does not fit, a change
/// need only make it fit.
std::vector<Advice> advise(const Settings& settings, const Workers& workers);

}  // namespace steptime::planning
