// From one step to a whole run.
//
// A batch of B needs 1 + B / B_crit times the samples that a very small one does (McCandlish and others, arXiv
// 1812.06162). That lengthens the run only if the scenario gives B_crit. Otherwise its data is a fixed budget, and for
// a language model B_crit is estimated as 0.0471 D^0.462 sequences of 2,048 tokens, from D tokens (Bergsma and others,
// arXiv 2505.13738).
//
// More GPUs are taken to bring a larger batch at the same step time. They stop buying time where doubling them saves
// less than a quarter of it, which without failures is at B_crit.
//
// Goodput is the share of wall time that ends up as training, when nodes fail at random and the job restarts from a
// checkpoint.
//
// With a mean time M between the job's failures, a restart of R and a blocking checkpoint of C, work of T takes
//
//   M exp(R / M) (exp((T + C) / M) - 1)
//
// on average (Daly, 2006), and that is least for each unit of work where (1 - T / M) exp((T + C) / M) = 1. Where C and
// R are small beside M, that T is Young's sqrt(2 C M), and the share that is lost is C / T + (T / 2 + R) / M.
//
// The ranges of the run's time and cost are the step time's, scaled. Prices and rates of failure are taken as exact.
// An owned GPU's useful hour costs (price / life + upkeep) / utilisation + electricity, with no interest and no resale.
#pragma once

#include "sim/analysis/range.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::planning {

struct Goodput {
  double share = 1;
  /// The mean seconds between the job's failures. It is absent if nothing fails.
  std::optional<double> between_failures;
  /// The seconds of work between two checkpoints. It is absent if no checkpoint is taken.
  std::optional<double> checkpoint_interval;
};

Goodput estimate_goodput(const sim::TrainingRun& training_run, double nodes);

/// How a figure stands to its limit, from best to worst.
enum class Outlook {
  met,            ///< The figure's whole range is within the limit.
  may_miss,       ///< The best estimate is within it, but not the whole range.
  likely_missed,  ///< Only part of the range is within it, and not the best estimate.
  missed
};

struct TimeToTrain {
  Goodput goodput;
  /// The critical batch size, in samples.
  std::optional<double> critical_batch;
  bool critical_batch_is_estimated = false;
  /// The GPU count at which more GPUs stop buying time. It is absent if more always help.
  std::optional<double> max_useful_gpus;

  // The remaining members are set only if the job gives its tokens or samples.
  std::optional<double> steps;
  /// The wall time of the whole run. It is infinite if the job fails too often to make progress.
  std::optional<double> seconds;
  std::optional<double> gpu_hours;
  /// What the run costs at TrainingRun::hourly_cost().
  std::optional<double> cost;
  std::optional<double> owned_cost;
  /// The ends of the range of the time, the GPU-hours and the costs, as factors on each.
  double least_factor = 1;
  double most_factor = 1;
  // A job that does not fit misses both.
  std::optional<Outlook> deadline;
  std::optional<Outlook> budget;
  /// The utilisation above which owning is cheaper than renting. It is infinite if electricity alone costs the rent.
  std::optional<double> break_even_utilisation;

  /// Goes by the best estimate.
  std::optional<bool> meets_deadline() const {
    return deadline ? std::optional(*deadline <= Outlook::may_miss) : std::nullopt;
  }
};

/// Returns nothing if the scenario has no `job`.
std::optional<TimeToTrain> estimate_time_to_train(const sim::Scenario& scenario, const sim::Prediction& prediction,
                                                  const sim::StepRange& range);

}  // namespace steptime::planning
