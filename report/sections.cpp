#include "report/sections.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/unit_text.hpp"
#include "report/layout.hpp"
#include "report/lockstep_report.hpp"
#include "report/sections.hpp"

namespace steptime::report {
namespace {

constexpr double century = 100 * 365.25 * 86400;

std::string describe_time(const sim::TrainingRun& training_run, const sim::Prediction& prediction,
                          const planning::TimeToTrain& job) {
  std::string text = fmt::format("{} for {} steps{}", period_text(job.seconds.value()), short_count(job.steps.value()),
                                 prediction.memory.fits() ? "" : ", if it fitted");
  if (job.cost && *job.seconds < century) text += ", at a cost of " + short_count(*job.cost);
  if (job.meets_deadline)
    text += fmt::format("; {} the deadline of {}", *job.meets_deadline ? "meets" : "misses",
                        to_text(training_run.deadline.value()));
  return text;
}

std::string describe_goodput(const sim::TrainingRun& training_run, const planning::Goodput& goodput) {
  std::string text = fmt::format(
      "{:.1f}%, with {}", 100 * goodput.share,
      goodput.between_failures ? fmt::format("a failure every {} and restarts of {}",
                                             period_text(*goodput.between_failures), to_text(training_run.restart_time))
                               : "no failures");
  if (!goodput.checkpoint_interval) return text;
  if (*goodput.checkpoint_interval == 0) return text + "; no work is lost, since checkpoint_time is zero";
  return text + fmt::format("; a checkpoint of {} every {}{}", to_text(training_run.checkpoint_time),
                            period_text(*goodput.checkpoint_interval),
                            training_run.checkpoint_interval ? "" : " is best");
}

std::string describe_scaling(const sim::Prediction& prediction, const planning::TimeToTrain& job) {
  std::string text =
      fmt::format("beyond about {} GPUs, doubling them and the batch saves less than a quarter of the time",
                  short_count(job.max_useful_gpus.value()));
  if (!job.critical_batch) return text + ", because of failures";
  return text +
         fmt::format(". The critical batch is {} samples{}, so this batch needs {:.0f}% more data than a small one{}",
                     short_count(*job.critical_batch), job.critical_batch_is_estimated ? " by a rough estimate" : "",
                     100 * real(prediction.global_batch) / *job.critical_batch,
                     job.critical_batch_is_estimated ? "; the time above leaves that out" : "");
}

template <class Kind>
Json or_null(const std::optional<Kind>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace

std::string period_text(double seconds) {
  return seconds < century ? to_text(Period(round_to_count(seconds * 1e6))) : "over a century";
}

std::vector<Row> job_lines(const sim::Scenario& scenario, const sim::Prediction& prediction,
                           const planning::TimeToTrain& job) {
  const sim::TrainingRun& training_run = scenario.training_run.value();
  std::vector<Row> lines;
  if (!job.seconds && !job.goodput.checkpoint_interval && !job.max_useful_gpus)
    return {{"Whole run", "give job.samples or job.tokens for its time"}};
  if (job.seconds) lines.push_back({"Whole run", describe_time(training_run, prediction, job)});
  lines.push_back({"Goodput", describe_goodput(training_run, job.goodput)});
  if (job.max_useful_gpus) lines.push_back({"Scaling", describe_scaling(prediction, job)});
  return lines;
}

Json job_json(const planning::TimeToTrain& job) {
  return {{"time_s", or_null(job.seconds)},
          {"goodput", job.goodput.share},
          {"cost", or_null(job.cost)},
          {"meets_deadline", or_null(job.meets_deadline)},
          {"steps", or_null(job.steps)},
          {"between_failures_s", or_null(job.goodput.between_failures)},
          {"checkpoint_interval_s", or_null(job.goodput.checkpoint_interval)},
          {"critical_batch", or_null(job.critical_batch)},
          {"critical_batch_is_estimated", job.critical_batch_is_estimated},
          {"most_useful_gpus", or_null(job.max_useful_gpus)}};
}

namespace {

Names names_of(const std::vector<sim::Part>& some) {
  Names names;
  for (const sim::Part part : some) names.push_back(sim::hardware_parts.name(part));
  return names;
}

}  // namespace

std::string coverage_text(const sim::CalibrationCoverage& coverage) {
  if (coverage.file.empty()) return "none; the constants are the presets'";
  auto fitted = names_of(coverage.calibrated);
  if (coverage.has_memory) fitted.emplace_back("memory");
  std::string text = fitted.empty() ? coverage.file + " holds nothing that this job uses"
                                    : fmt::format("{} for {}", coverage.file, fmt::join(fitted, ", "));
  if (!coverage.uncalibrated.empty())
    text += fmt::format("; defaults for {}", fmt::join(names_of(coverage.uncalibrated), ", "));
  if (!coverage.extrapolations.empty())
    text += fmt::format("; extrapolates {}", fmt::join(coverage.extrapolations, " and "));
  return coverage.differences.empty() ? text : text + "; the hardware differs";
}

Json coverage_json(const sim::CalibrationCoverage& coverage) {
  return {
      {"calibrated", !coverage.calibrated.empty()},   {"file", coverage.file.empty() ? Json() : Json(coverage.file)},
      {"parts", names_of(coverage.calibrated)},       {"extrapolations", coverage.extrapolations},
      {"hardware_differences", coverage.differences}, {"warnings", coverage.warnings}};
}

std::vector<std::string> coverage_warnings(const sim::CalibrationCoverage& coverage) {
  std::vector<std::string> warnings;
  warnings.reserve(coverage.warnings.size() + coverage.differences.size());
  for (const std::string& warning : coverage.warnings)
    warnings.push_back(fmt::format("{}: when it was fitted, {}", coverage.file, warning));
  for (const std::string& difference : coverage.differences)
    warnings.push_back(fmt::format("{}: the hardware differs: {}", coverage.file, difference));
  return warnings;
}

double utilisation(const sim::LinkTraffic& link, Duration period) {
  return period > Duration() ? std::min(1.0, link.busy / period) : 0;
}

std::string links_text(const sim::Traffic& traffic, Duration period) {
  std::vector<Row> rows{{"link", "nameplate", "delivers", "payload", "utilisation"}};
  for (const sim::LinkTraffic& link : traffic.links) {
    rows.push_back({link.name, to_text(link.nameplate), to_text(link.rate), to_text(link.payload),
                    fmt::format("{:.1f}%", 100 * utilisation(link, period)), bar(utilisation(link, period))});
  }
  return fmt::format("The busiest {} of {} in use\n", grouped_count(length(traffic.links)),
                     counted(traffic.links_in_use, "link")) +
         table(rows, "<>>>><", "  ");
}

Json links_json(const sim::Traffic& traffic, Duration period) {
  Json links = Json::array();
  for (const sim::LinkTraffic& link : traffic.links) {
    links.push_back({{"name", link.name},
                     {"nameplate_bytes_per_s", link.nameplate.count()},
                     {"rate_bytes_per_s", link.rate.count()},
                     {"bytes", link.payload.count()},
                     {"utilisation", utilisation(link, period)}});
  }
  return links;
}

std::string spread_text(const sim::StepSeries& steps) {
  return fmt::format("that is the median of {}; the mean is {}, nine in ten end by {}, and the slowest took {}",
                     counted(length(steps.times), "step"), to_text(from_seconds(steps.tally.mean())),
                     to_text(steps.time_at(0.9)), to_text(steps.time_at(1)));
}

Json spread_json(const sim::StepSeries& steps) {
  return {{"count", steps.times.size()},
          {"mean_s", steps.tally.mean()},
          {"median_s", seconds(steps.time_at(0.5))},
          {"percentile_90_s", seconds(steps.time_at(0.9))},
          {"slowest_s", seconds(steps.time_at(1))}};
}

std::string stragglers_text(const sim::Scenario& scenario, const sim::Prediction& prediction,
                            const sim::Stragglers& stragglers) {
  std::string text;
  if (!stragglers.ranks.empty()) {
    const sim::Breakdown& breakdown = prediction.breakdown;
    const double waiting = (breakdown.idle - breakdown.waiting_for_host) / prediction.step_time;
    const bool is_one = stragglers.ranks.size() == 1;
    text = fmt::format("The work of {} takes {}{:.2f} times as long as the others'. ", describe_ranks(stragglers.ranks),
                       is_one ? "" : "up to ", stragglers.slowness);
    if (waiting >= 0.01) {
      text += fmt::format(
          "A profiler would show ranks spending {:.0f}% of the step in communication, but {:.0f}% of the step is "
          "only waiting for others to arrive. ",
          100 * (waiting + breakdown.exposed_communication / prediction.step_time), 100 * waiting);
    }
  }
  if (stragglers.node) {
    text += fmt::format("The busiest link, {}, is slower than other NICs, so its rings go at the pace of {}. ",
                        stragglers.link, scenario.platform.cluster.node_name(*stragglers.node));
  }
  if (const std::optional<Duration>& repaired = stragglers.repaired_step) {
    text += fmt::format("Fixing that would bring the step to {}, for {:.0f}% more throughput. ", to_text(*repaired),
                        100 * (prediction.mean_step_time() / *repaired - 1));
  }
  return std::string(trimmed(text));
}

Json stragglers_json(const sim::Stragglers& stragglers) {
  return {{"ranks", stragglers.ranks},
          {"node", stragglers.node ? Json(*stragglers.node) : Json()},
          {"link", stragglers.node ? Json(stragglers.link) : Json()},
          {"mended_step_time_s", stragglers.repaired_step ? Json(seconds(*stragglers.repaired_step)) : Json()}};
}

}  // namespace steptime::report
