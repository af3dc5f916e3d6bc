// Simulates the obvious changes to a scenario, one at a time and at the same global batch.
#pragma once

#include "core/parallel.hpp"
#include "planning/result.hpp"

namespace steptime::planning {

struct Advice {
  /// As for --set.
  std::vector<std::string> changes;
  /// What else it costs or changes; may be empty.
  std::string caveat;
  Result outcome;
  /// In throughput, as a share.
  double gain = 0;
};

/// Those that fit and gain 1% or more, the best first; for a job that does not fit, all that make it fit.
std::vector<Advice> advise(const Settings& settings, const Workers& workers);

}  // namespace steptime::planning
