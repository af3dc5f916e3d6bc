// What planners ask. Each throws InputError if the scenario lacks something that it needs.
#pragma once

#include "planning/search.hpp"

namespace steptime::planning {

struct Plans {
  enum class Question { quickest, fewest_gpus, least_bandwidth, largest_batch, frontier };

  Question question = Question::quickest;
  /// Its first answers the question. For a frontier, it holds the best of each cluster, the quickest first.
  Ranking ranking;
  /// For the quickest, if the scenario runs as it is written; for the largest batch, if not one sample fits.
  std::optional<Result> as_written;
  /// Only for the least bandwidth: the share of an unlimited network's throughput that it gives.
  double efficiency = 0;
  /// The scenario's, which holds for every candidate.
  std::vector<std::string> not_modelled;

  /// Whether none of the others is both quicker and cheaper.
  bool is_on_frontier(const Result& result) const;
};

/// At most one of the questions may be set.
struct PlanQuestion {
  SearchOptions options;
  bool fewest_gpus = false;
  bool largest_batch = false;
  /// The efficiency to keep.
  std::optional<double> least_bandwidth;
  /// The prices.
  std::vector<std::string> frontier;
  std::vector<int> gpus;
};

Plans plan(const Settings& settings, const PlanQuestion& request);

Plans plan_quickest(const Settings& settings, const SearchOptions& options);
/// The fewest whole nodes on which some configuration meets the job's deadline, at the same global batch.
Plans plan_fewest_gpus(const Settings& settings, const SearchOptions& options);
/// The least rate of each NIC at which the quickest configuration keeps `efficiency`, to within 1%.
Plans plan_least_bandwidth(const Settings& settings, const SearchOptions& options, double efficiency);
/// The largest micro-batch that fits, with all else as it is written.
Plans plan_largest_batch(const Settings& settings);
/// Each of `prices` is `name=price`, of a GPU-hour of a system or a GPU. Without `gpus`, the counts go from a quarter
/// of the scenario's to four times it.
Plans plan_frontier(const Settings& settings, const SearchOptions& options, const std::vector<std::string>& prices,
                    std::vector<int> gpus);

}  // namespace steptime::planning
