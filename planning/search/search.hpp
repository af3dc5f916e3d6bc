// Finds the quickest configurations that fit, at one global batch.
//
// Bounds rule out most of them. The others are simulated in the order of their estimated step times, each corrected
// by the errors of the most similar configurations so far. The search ends when no bound can beat the results, when no
// estimate comes near them, or when its effort is spent. Effort counts tasks and not seconds, so the answer is the same
// on any machine.
//
// The winner is the safest of the configurations that the model cannot tell from the quickest: one that offloads
// nothing, then one whose memory is not tight, then the one with more tenths of its memory to spare, up to three, then
// one whose range is validated, and then the one that uses the fewest mechanisms.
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
  /// The search's budget, in units of about five seconds of one core.
  double effort = 1;
  /// Configurations that are sure to have a longer step than this are dropped.
  std::optional<Duration> longest_step;
  Workers workers;
};

struct Ranking {
  /// The winner, and then other configurations that fit, the quickest first.
  std::vector<Result> best;
  /// The quickest configuration that differs from the winner in strategy, framework or a degree of parallelism.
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

/// Returns the whole tenths of the GPU's memory that a job has to spare, up to the three that are ample.
int spare_tenths(const sim::MemoryReport& memory);

/// Throws InputError.
Ranking search(const Settings& settings, const SearchOptions& options);

}  // namespace steptime::planning
