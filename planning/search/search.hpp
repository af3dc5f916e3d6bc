// Finds the quickest configurations that fit, at one global batch.
//
// Bounds rule out most of them. The others are simulated in the order of a guess at their step times, which is
// corrected for each kind of configuration as results come in. The search ends when no bound can beat the results, or
// when its effort is spent. Effort counts tasks and not seconds, so the answer is the same on any machine.
#pragma once

#include "core/parallel.hpp"
#include "planning/result.hpp"

namespace steptime::planning {

struct SearchOptions {
  /// The keys that the search may change even though the scenario states them. See settle_terms.
  std::vector<std::string> free;
  int max_results = 10;
  /// Whether to simulate every configuration, whatever its bounds and the effort.
  bool is_exhaustive = false;
  /// The search's budget, in units of about six seconds of one core.
  double effort = 1;
  /// Configurations that are sure to have a longer step than this are dropped.
  std::optional<Duration> longest_step;
  Workers workers;
};

struct Ranking {
  /// The configurations that fit, the quickest first. A configuration whose memory is tight ranks as if it took 3%
  /// longer.
  std::vector<Result> best;
  /// The quickest configuration that differs from the winner in strategy, framework, tensor degree or pipeline stages.
  std::optional<Result> rival;
  Count global_batch = 0;
  std::vector<std::string> pinned;
  std::vector<std::string> notes;

  Count simulated = 0;
  Count too_large = 0;
  /// The configurations whose lower bounds on step time ruled them out.
  Count too_slow = 0;
  /// The configurations that the effort did not reach, though their bounds would let them win.
  Count untried = 0;
  /// The configurations that cannot be run or simulated, and why the first of them cannot.
  Count refused = 0;
  std::string first_refusal;
  /// The min memory that any of the too large configurations needs.
  std::optional<Bytes> min_memory;
};

/// Throws InputError.
Ranking search(const Settings& settings, const SearchOptions& options);

}  // namespace steptime::planning
