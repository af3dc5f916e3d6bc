#include "planning/time_to_train.hpp"

#include <cmath>

#include "core/statistics.hpp"

namespace steptime::planning {
namespace {

/// Returns the best checkpoint interval. Both it and `checkpoint` are shares of the mean time between failures.
double best_interval(double checkpoint) {
  if (checkpoint == 0) return 0;
  const auto side_of = [&](double work) {
    return std::log1p(-work) + work + checkpoint > 0 ? Side::below : Side::above;
  };
  return bisect({1e-20, 1}, 1 + 1e-12, side_of).low;
}

}  // namespace

Goodput estimate_goodput(const sim::TrainingRun& training_run, double nodes) {
  const double checkpoint = seconds(training_run.checkpoint_time);
  Goodput goodput;
  if (training_run.checkpoint_interval) goodput.checkpoint_interval = seconds(*training_run.checkpoint_interval);
  if (!training_run.node_mtbf) {
    if (goodput.checkpoint_interval) goodput.share = 1 / (1 + checkpoint / *goodput.checkpoint_interval);
    return goodput;
  }
  const double mean = goodput.between_failures.emplace(seconds(*training_run.node_mtbf) / nodes);
  if (!goodput.checkpoint_interval) goodput.checkpoint_interval = mean * best_interval(checkpoint / mean);
  const double work = *goodput.checkpoint_interval;
  // Free checkpoints are taken all the time, and then no work is lost.
  const double between_restarts = work > 0 ? work / (mean * std::expm1((work + checkpoint) / mean)) : 1;
  goodput.share = between_restarts * std::exp(-seconds(training_run.restart_time) / mean);
  return goodput;
}

namespace {

constexpr double max_gpus = 1e7;

std::optional<double> estimate_critical_batch(const sim::Scenario& scenario, const sim::TrainingRun& training_run) {
  const auto* transformer = scenario.model.transformer();
  if (!training_run.samples || transformer == nullptr || !transformer->head.vocabulary) return std::nullopt;
  const double length = real(scenario.training.workload.tokens_per_sample());
  return 0.0471 * std::pow(*training_run.samples * length, 0.462) * 2048 / length;
}

std::optional<double> find_most_useful_gpus(const sim::TrainingRun& training_run, const topologies::Cluster& cluster,
                                            double batch, std::optional<double> critical_batch) {
  const auto speed = [&](double gpus) {
    const double scale = gpus / cluster.ranks();
    return scale * estimate_goodput(training_run, scale * length(cluster.nodes)).share /
           (1 + scale * batch / critical_batch.value_or(HUGE_VAL));
  };
  const auto doubling_pays = [&](double gpus) { return speed(gpus) < 0.75 * speed(2 * gpus); };
  if (doubling_pays(max_gpus)) return std::nullopt;
  return std::round(
      bisect({1, max_gpus}, 1.0001, [&](double gpus) { return doubling_pays(gpus) ? Side::below : Side::above; }).low);
}

Outlook outlook_of(double value, double limit, const TimeToTrain& run, bool fits) {
  if (!fits || value * run.least_factor > limit) return Outlook::missed;
  if (value > limit) return Outlook::likely_missed;
  return value * run.most_factor > limit ? Outlook::may_miss : Outlook::met;
}

void add_costs(const sim::TrainingRun& training_run, double gpu_hours, TimeToTrain& run) {
  // Free GPUs cost nothing, even for a run that never ends.
  const auto at = [&](double price) { return price > 0 ? price * gpu_hours : 0; };
  run.gpu_hours = gpu_hours;
  if (const std::optional<double> price = training_run.hourly_cost()) run.cost = at(*price);
  if (!training_run.owned) return;
  run.owned_cost = at(training_run.owned->per_useful_hour());
  if (!training_run.price_per_gpu_hour) return;
  const double saving = *training_run.price_per_gpu_hour - training_run.owned->per_working_hour;
  run.break_even_utilisation = saving > 0 ? training_run.owned->per_hour / saving : HUGE_VAL;
}

}  // namespace

std::optional<TimeToTrain> estimate_time_to_train(const sim::Scenario& scenario, const sim::Prediction& prediction,
                                                  const sim::StepRange& range) {
  if (!scenario.training_run) return std::nullopt;
  const sim::TrainingRun& training_run = *scenario.training_run;
  const topologies::Cluster& cluster = scenario.platform.cluster;
  const double batch = real(prediction.global_batch);

  TimeToTrain result{estimate_goodput(training_run, length(cluster.nodes))};
  result.critical_batch =
      training_run.critical_batch ? training_run.critical_batch : estimate_critical_batch(scenario, training_run);
  result.critical_batch_is_estimated = result.critical_batch && !training_run.critical_batch;
  result.max_useful_gpus = find_most_useful_gpus(training_run, cluster, batch, result.critical_batch);
  if (!training_run.samples) return result;

  result.steps =
      std::ceil(*training_run.samples / batch + *training_run.samples / training_run.critical_batch.value_or(HUGE_VAL));
  const double time =
      result.goodput.share > 0 ? *result.steps * seconds(prediction.mean_step_time()) / result.goodput.share : HUGE_VAL;
  result.seconds = time;
  if (prediction.step_time > Duration()) {
    result.least_factor = range.min / prediction.step_time;
    result.most_factor = range.max / prediction.step_time;
  }
  add_costs(training_run, cluster.ranks() * time / 3600, result);
  const bool fits = prediction.memory.fits();
  if (training_run.deadline) result.deadline = outlook_of(time, seconds(*training_run.deadline), result, fits);
  if (training_run.budget && result.cost) result.budget = outlook_of(*result.cost, *training_run.budget, result, fits);
  return result;
}

}  // namespace steptime::planning
