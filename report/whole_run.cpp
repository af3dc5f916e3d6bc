#include "report/whole_run.hpp"

#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/unit_text.hpp"

namespace steptime::report {
namespace {

using planning::Outlook;

constexpr double century = 100 * 365.25 * 86400;

std::string amount_text(double amount) {
  return std::isinf(amount) ? "endless"
         : amount < 1000    ? fmt::format("{:.{}f}", amount, amount < 100 ? 2 : 0)
                            : short_count(amount);
}

std::string likely_text(const planning::Result& result, double value, std::string (*spell)(double)) {
  const planning::TimeToTrain& run = result.time_to_train.value();
  if (!result.range.is_validated()) return "not validated";
  return fmt::format("likely {} to {}", spell(value * run.least_factor), spell(value * run.most_factor));
}

std::string describe_deadline(const planning::Result& result) {
  constexpr std::array verbs{"meets", "may miss", "will probably miss", "misses"};
  return fmt::format("{} the deadline of {}",
                     verbs.at(static_cast<std::size_t>(result.time_to_train.value().deadline.value())),
                     to_text(result.scenario.training_run.value().deadline.value()));
}

std::string describe_budget(const planning::Result& result) {
  constexpr std::array verbs{"is within", "may exceed", "will probably exceed", "exceeds"};
  const sim::TrainingRun& training_run = result.scenario.training_run.value();
  return fmt::format("{} the budget of {}",
                     verbs.at(static_cast<std::size_t>(result.time_to_train.value().budget.value())),
                     money_text(training_run.budget.value(), training_run.currency));
}

std::string describe_time(const planning::Result& result) {
  const planning::TimeToTrain& run = result.time_to_train.value();
  return fmt::format("{} for {} steps{}{}", time_with_range(result), short_count(run.steps.value()),
                     result.fits() ? "" : ", if it fitted",
                     run.deadline && result.fits() ? "; " + describe_deadline(result) : "");
}

std::string describe_cost(const planning::Result& result) {
  const planning::TimeToTrain& run = result.time_to_train.value();
  const sim::TrainingRun& training_run = result.scenario.training_run.value();
  const std::string hours = amount_text(run.gpu_hours.value()) + " GPU-hours";
  if (!run.cost)
    return fmt::format("{}; job.price_per_gpu_hour would price them{}", hours,
                       training_run.budget ? ", and check the budget" : "");
  return fmt::format("{} for {}, {} at {} each{}", cost_with_range(result), hours,
                     training_run.price_per_gpu_hour ? "rented" : "owned",
                     money_text(training_run.hourly_cost().value(), training_run.currency),
                     run.budget && result.fits() ? "; " + describe_budget(result) : "");
}

std::string describe_ownership(const planning::Result& result) {
  const planning::TimeToTrain& run = result.time_to_train.value();
  const sim::TrainingRun& training_run = result.scenario.training_run.value();
  const sim::Ownership& owned = training_run.owned.value();
  const double break_even = run.break_even_utilisation.value();
  return fmt::format("{} ({}), at {} per GPU-hour with the GPUs in use {:.0f}% of the time. {}",
                     money_text(run.owned_cost.value(), training_run.currency),
                     likely_text(result, *run.owned_cost, amount_text),
                     money_text(owned.per_useful_hour(), training_run.currency), 100 * owned.utilisation,
                     break_even <= 1 ? fmt::format("Owning is cheaper than renting above {:.0f}%", 100 * break_even)
                                     : "Renting is cheaper even if they are always in use");
}

std::string describe_goodput(const sim::TrainingRun& training_run, const planning::Goodput& goodput) {
  std::string text = fmt::format(
      "{:.1f}%, with {}", 100 * goodput.share,
      goodput.between_failures ? fmt::format("a failure every {} and restarts of {}",
                                             period_text(*goodput.between_failures), to_text(training_run.restart_time))
                               : "nothing allowed for failures");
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

std::string money_text(double amount, std::string_view currency) {
  return fmt::format("{} {}", amount_text(amount), currency);
}

std::string factors_text(double least, double most) {
  return fmt::format("{:+.0f}% {:+.0f}%", 100 * (least - 1), 100 * (most - 1));
}

std::string_view outlook_name(Outlook outlook) {
  return outlook == Outlook::met ? "met" : outlook == Outlook::missed ? "missed" : "at risk";
}

std::string lateness_text(Outlook deadline) {
  return std::array{"on time", "may be late", "probably late", "late"}.at(static_cast<std::size_t>(deadline));
}

std::string time_with_range(const planning::Result& result) {
  const double time = result.time_to_train.value().seconds.value();
  return time < century ? fmt::format("{} ({})", period_text(time), likely_text(result, time, period_text))
                        : period_text(time);
}

std::string cost_with_range(const planning::Result& result) {
  const double cost = result.time_to_train.value().cost.value();
  return fmt::format("{} ({})", money_text(cost, result.scenario.training_run.value().currency),
                     likely_text(result, cost, amount_text));
}

std::string describe_whole_run(const planning::Result& result) {
  const planning::TimeToTrain& run = result.time_to_train.value();
  std::string text = time_with_range(result);
  if (run.cost && run.seconds < century) text += " and " + cost_with_range(result);
  if (!result.fits()) return text + ", if it fitted";
  if (run.deadline) text += "; it " + describe_deadline(result);
  if (run.budget) text += (run.deadline ? ", and " : "; it ") + describe_budget(result);
  return text;
}

void add_run_headlines(const planning::Result& result, Report& report) {
  if (!has_whole_run(result)) return;
  const planning::TimeToTrain& run = result.time_to_train.value();
  const double time = run.seconds.value();
  report.headline("Whole run", period_text(time), likely_text(result, time, period_text));
  if (time >= century) return;
  if (run.cost) {
    report.headline("Cost", money_text(*run.cost, result.scenario.training_run.value().currency),
                    likely_text(result, *run.cost, amount_text));
  } else {
    report.headline("GPU-hours", amount_text(run.gpu_hours.value()), likely_text(result, *run.gpu_hours, amount_text));
  }
}

void add_run_lines(const planning::Result& result, Report& report) {
  const planning::TimeToTrain& run = result.time_to_train.value();
  if (!run.seconds && !run.goodput.checkpoint_interval && !run.max_useful_gpus)
    return report.say("Whole run", "give job.samples or job.tokens for its time");
  if (run.seconds) report.say("Whole run", describe_time(result));
  if (run.seconds && *run.seconds < century) {
    report.say("Cost", describe_cost(result));
    if (run.break_even_utilisation) report.say("If owned", describe_ownership(result));
  }
  report.say("Goodput", describe_goodput(result.scenario.training_run.value(), run.goodput));
  if (run.max_useful_gpus) report.say("Scaling", describe_scaling(result.prediction, run));
}

Json job_json(const planning::Result& result) {
  const planning::TimeToTrain& run = result.time_to_train.value();
  const sim::TrainingRun& training_run = result.scenario.training_run.value();
  const auto scaled = [](const std::optional<double>& value, double factor) {
    return value ? Json(*value * factor) : Json();
  };
  const auto named = [](const std::optional<Outlook>& outlook) {
    return outlook ? Json(outlook_name(*outlook)) : Json();
  };
  return {{"time_s", or_null(run.seconds)},
          {"least_time_s", scaled(run.seconds, run.least_factor)},
          {"most_time_s", scaled(run.seconds, run.most_factor)},
          {"goodput", run.goodput.share},
          {"allows_for_failures", run.goodput.between_failures.has_value()},
          {"gpu_hours", or_null(run.gpu_hours)},
          {"currency", training_run.currency},
          {"cost", or_null(run.cost)},
          {"least_cost", scaled(run.cost, run.least_factor)},
          {"most_cost", scaled(run.cost, run.most_factor)},
          {"owned_cost", or_null(run.owned_cost)},
          {"break_even_utilisation", or_null(run.break_even_utilisation)},
          {"deadline_s", training_run.deadline ? Json(seconds(*training_run.deadline)) : Json()},
          {"deadline", named(run.deadline)},
          {"budget", named(run.budget)},
          {"meets_deadline", or_null(run.meets_deadline())},
          {"steps", or_null(run.steps)},
          {"between_failures_s", or_null(run.goodput.between_failures)},
          {"checkpoint_interval_s", or_null(run.goodput.checkpoint_interval)},
          {"critical_batch", or_null(run.critical_batch)},
          {"critical_batch_is_estimated", run.critical_batch_is_estimated},
          {"most_useful_gpus", or_null(run.max_useful_gpus)}};
}

std::vector<std::string> list_risks(const planning::Result& result) {
  std::vector<std::string> risks;
  const sim::MemoryReport& memory = result.prediction.memory;
  if (!result.range.is_validated())
    risks.push_back(fmt::format("The prediction is not validated: {}.", fmt::join(result.range.caveats, "; ")));
  if (memory.is_tight()) risks.emplace_back("Memory is tight, so try a few steps before you commit to this.");
  if (memory.on_host > Bytes() && !memory.host_capacity)
    risks.push_back(fmt::format("Offload takes {} of a node's memory; cluster.host_memory would check that.",
                                to_text(memory.on_host)));
  for (const sim::Refusal& refusal : result.scenario.refusals)
    risks.push_back(fmt::format("It may not run: {}.", refusal.reason));
  if (has_whole_run(result) && !result.time_to_train.value().goodput.between_failures)
    risks.emplace_back("Nothing is allowed for failures; job.node_mtbf would add them.");
  return risks;
}

Report::Tone tone_of(const planning::Result& result) {
  const planning::TimeToTrain run = result.time_to_train.value_or(planning::TimeToTrain());
  const Outlook outlook = std::max(run.deadline.value_or(Outlook::met), run.budget.value_or(Outlook::met));
  if (!result.fits() || outlook == Outlook::missed) return Report::Tone::bad;
  return outlook != Outlook::met || result.prediction.memory.is_tight() || !result.range.is_validated()
             ? Report::Tone::risky
             : Report::Tone::good;
}

}  // namespace steptime::report
