// The questions that a capacity planner asks. Each function throws InputError if the scenario lacks something that the
// question needs.
#pragma once

#include "planning/search/search.hpp"

namespace steptime::planning {

struct Plans {
  enum class Question { quickest, fewest_gpus, min_bandwidth, largest_batch, frontier };

  Question question = Question::quickest;
  /// The first result answers the question. For a frontier, the ranking holds each cluster's best, the quickest first.
  Ranking ranking;
  /// The result of the scenario as written. `quickest` sets it if that scenario runs, and `largest_batch` sets it, at a
  /// micro-batch of 1, if not even one sample fits.
  std::optional<Result> as_written;
  /// The share of an unlimited network's throughput that the answer reaches. Only `min_bandwidth` sets it.
  double efficiency = 0;
  /// What the prediction leaves out of the scenario, and so of every candidate.
  std::vector<std::string> not_modelled;

  /// Whether no other result in the ranking is both quicker and cheaper than `result`.
  bool is_on_frontier(const Result& result) const;
};

/// At most one of the questions may be set.
struct PlanQuestion {
  SearchOptions options;
  bool fewest_gpus = false;
  bool largest_batch = false;
  /// Asks for the min bandwidth that keeps this share of an unlimited network's throughput.
  std::optional<double> min_bandwidth;
  /// Asks for the frontier of time and cost over these offers, each written as `name=price`.
  std::vector<std::string> frontier;
  std::vector<int> gpus;
};

Plans plan(const Settings& settings, const PlanQuestion& request);

Plans plan_quickest(const Settings& settings, const SearchOptions& options);
/// Finds the fewest whole nodes on which some configuration meets the job's deadline, at the same global batch.
Plans plan_fewest_gpus(const Settings& settings, const SearchOptions& options);
/// Finds the min rate per NIC at which the quickest configuration keeps `efficiency`, to within 1%.
Plans plan_min_bandwidth(const Settings& settings, const SearchOptions& options, double efficiency);
/// Finds the largest micro-batch that fits, with all else as it is written.
Plans plan_largest_batch(const Settings& settings);
/// Each of `prices` is `name=price`: a system or a GPU, and its price per GPU-hour. If `gpus` is empty, the GPU counts
/// go from a quarter of the scenario's to four times it.
Plans plan_frontier(const Settings& settings, const SearchOptions& options, const std::vector<std::string>& prices,
                    std::vector<int> gpus);

}  // namespace steptime::planning
