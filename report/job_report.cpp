#include "report/job_report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "report/layout.hpp"

namespace steptime {
namespace {

constexpr double century = 100 * 365.25 * 86400;

std::string describe_time(const Campaign& campaign, const Prediction& prediction, const TimeToTrain& job) {
  std::string text = fmt::format("{} for {} steps{}", period_text(job.seconds.value()), short_count(job.steps.value()),
                                 prediction.memory.fits() ? "" : ", if it fitted");
  if (job.cost && *job.seconds < century) text += ", at a cost of " + short_count(*job.cost);
  if (job.meets_deadline)
    text += fmt::format("; {} the deadline of {}", *job.meets_deadline ? "meets" : "misses",
                        to_text(campaign.deadline.value()));
  return text;
}

std::string describe_goodput(const Campaign& campaign, const Goodput& goodput) {
  std::string text = fmt::format(
      "{:.1f}%, with {}", 100 * goodput.share,
      goodput.between_failures ? fmt::format("a failure every {} and restarts of {}",
                                             period_text(*goodput.between_failures), to_text(campaign.restart_time))
                               : "no failures");
  if (!goodput.checkpoint_interval) return text;
  if (*goodput.checkpoint_interval == 0) return text + "; no work is lost, since checkpoint_time is zero";
  return text + fmt::format("; a checkpoint of {} every {}{}", to_text(campaign.checkpoint_time),
                            period_text(*goodput.checkpoint_interval), campaign.checkpoint_interval ? "" : " is best");
}

std::string describe_scaling(const Prediction& prediction, const TimeToTrain& job) {
  std::string text =
      fmt::format("beyond about {} GPUs, doubling them and the batch saves less than a quarter of the time",
                  short_count(job.most_useful_gpus.value()));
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

std::vector<Row> job_lines(const Scenario& scenario, const Prediction& prediction, const TimeToTrain& job) {
  const Campaign& campaign = scenario.campaign.value();
  std::vector<Row> lines;
  if (job.seconds) lines.push_back({"Whole run", describe_time(campaign, prediction, job)});
  lines.push_back({"Goodput", describe_goodput(campaign, job.goodput)});
  if (job.most_useful_gpus) lines.push_back({"Scaling", describe_scaling(prediction, job)});
  return lines;
}

Json job_json(const TimeToTrain& job) {
  return {{"time_s", or_null(job.seconds)},
          {"goodput", job.goodput.share},
          {"cost", or_null(job.cost)},
          {"meets_deadline", or_null(job.meets_deadline)},
          {"steps", or_null(job.steps)},
          {"between_failures_s", or_null(job.goodput.between_failures)},
          {"checkpoint_interval_s", or_null(job.goodput.checkpoint_interval)},
          {"critical_batch", or_null(job.critical_batch)},
          {"critical_batch_is_estimated", job.critical_batch_is_estimated},
          {"most_useful_gpus", or_null(job.most_useful_gpus)}};
}

}  // namespace steptime
