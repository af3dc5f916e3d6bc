// Simulates changes to a scenario, at the same global batch: single ones that make it quicker, or else the smallest
// sets that make it fit.
#pragma once

#include "core/parallel.hpp"
#include "planning/concessions.hpp"
#include "planning/result.hpp"

namespace steptime::planning {

struct Advice {
  /// The assignments to make, in the syntax of --set.
  std::vector<std::string> changes;
  /// What else the change costs or affects. It may be empty.
  std::string caveat;
  Departure departure = Departure::none;
  Result outcome;
  /// The relative gain in throughput: 0.1 is 10% more.
  double gain = 0;
};

/// Returns the changes that fit in memory and gain 1% or more. For a job that does not fit, returns the smallest sets
/// of changes that it finds to make it fit. The advice that departs least from the training comes first, and among that
/// the quickest.
std::vector<Advice> advise(const Settings& settings, const Workers& workers);

}  // namespace steptime::planning
