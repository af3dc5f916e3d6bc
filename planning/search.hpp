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
  /// As for settle_terms.
  std::vector<std::string> free;
  int max_results = 10;
  /// Simulate everything, whatever its bounds and the effort.
  bool is_exhaustive = false;
  /// In units of about six seconds of one core.
  double effort = 1;
  /// Slower configurations are of no interest.
  std::optional<Duration> longest_step;
  Workers workers;
};

struct Ranking {
  /// Those that fit, the quickest first. One whose memory is tight ranks as if it took 3% longer.
  std::vector<Result> best;
  /// The quickest with another strategy, framework, tensor degree or pipeline than the first.
  std::optional<Result> rival;
  Count global_batch = 0;
  std::vector<std::string> pinned;
  std::vector<std::string> notes;

  Count simulated = 0;
  Count too_large = 0;
  /// By their bounds.
  Count too_slow = 0;
  /// Those that the effort did not reach, though their bounds would let them win.
  Count untried = 0;
  /// Those that cannot be run or simulated, and why the first of them cannot.
  Count refused = 0;
  std::string first_refusal;
  /// Of those that were too large.
  std::optional<Bytes> min_memory;
};

/// Throws InputError.
Ranking search(const Settings& settings, const SearchOptions& options);

}  // namespace steptime::planning
