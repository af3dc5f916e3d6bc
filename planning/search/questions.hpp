// The questions that a capacity planner asks. Each function throws InputError if the scenario lacks something that the
// question needs.
#pragma once

#include "planning/concessions.hpp"
#include "planning/search/search.hpp"

namespace steptime::planning {

/// A plan that trains something other than what was asked for.
struct Alternative {
  Concession concession;
  Result result;
};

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
  /// What concessions would gain, or what would make the job fit. Only `quickest` sets them.
  std::vector<Alternative> alternatives;
  /// The smallest cluster that meets the deadline over its whole range. Only `fewest_gpus` sets it, and only if the
  /// answer does not.
  std::optional<Result> without_risk;

  /// Whether no other result in the ranking is both quicker and cheaper than `result`.
  bool is_on_frontier(const Result& result) const;
  /// Returns the result to choose, from a ranking that is not empty. On a frontier, it is among those with the best
  /// outlook on the deadline and the budget: the quickest under a budget, and otherwise the cheapest.
  const Result& recommended() const;
};

/// At most one of the questions may be set.
struct PlanQuestion {
  SearchOptions options;
  bool fewest_gpus = false;
  bool largest_batch = false;
  bool within_budget = false;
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
/// Returns the frontier of the scenario's own hardware and price. If `gpus` is empty, the GPU counts go from an eighth
/// of the scenario's to eight times it.
Plans plan_within_budget(const Settings& settings, const SearchOptions& options, std::vector<int> gpus);
/// Finds the min rate per NIC at which the quickest configuration keeps `efficiency`, to within 1%.
Plans plan_min_bandwidth(const Settings& settings, const SearchOptions& options, double efficiency);
/// Finds the largest micro-batch that fits, with all else as it is written.
Plans plan_largest_batch(const Settings& settings);
/// Each of `prices` is `name=price`: a system or a GPU, and its price per GPU-hour. If `gpus` is empty, the GPU counts
/// go from a quarter of the scenario's to four times it.
Plans plan_frontier(const Settings& settings, const SearchOptions& options, const std::vector<std::string>& prices,
                    std::vector<int> gpus);

/// Returns the options for each search of a question that needs many searches.
SearchOptions one_of_many(SearchOptions options);

}  // namespace steptime::planning
