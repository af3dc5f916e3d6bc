#include "report/plans/frontier_report.hpp"

#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/layout.hpp"
#include "report/planning_report.hpp"
#include "report/whole_run.hpp"

namespace steptime::report {
namespace {

using planning::Outlook;

constexpr double seconds_per_day = 86'400;

/// Returns the name of the system, or of the GPU if it is not the system's own.
std::string offer_name(const planning::Result& result) {
  const std::optional<Value> system = result.settings.stated("cluster.preset");
  return system && !result.settings.stated("cluster.gpu") ? system->spelling()
                                                          : result.scenario.platform.cluster.gpu().name;
}

std::string price_text(const planning::Result& result) {
  const sim::TrainingRun& training_run = result.scenario.training_run.value();
  return money_text(training_run.hourly_cost().value(), training_run.currency);
}

std::string hardware_of(const planning::Result& result) {
  return fmt::format("{} of {} at {} per GPU-hour", counted(result.gpus(), "GPU"), offer_name(result),
                     price_text(result));
}

std::string_view reason_for(const planning::TimeToTrain& run) {
  if (run.budget > Outlook::may_miss) return "Nothing is likely to be within the budget. The nearest is";
  if (run.deadline > Outlook::may_miss)
    return run.budget ? "Nothing within the budget is likely to meet the deadline. The nearest is"
                      : "Nothing is likely to meet the deadline. The nearest is";
  if (run.budget)
    return run.budget == Outlook::met ? "The quickest that is safely within the budget is"
                                      : "The quickest within the budget is";
  if (run.deadline)
    return run.deadline == Outlook::met ? "Of the cheapest that are safely on time, the quickest is"
                                        : "Of the cheapest on time, the quickest is";
  return "Of the cheapest, the quickest is";
}

std::string remarks_on(const planning::Plans& plans, const planning::Result& result) {
  const planning::TimeToTrain& run = result.time_to_train.value();
  std::vector<std::string> words;
  const bool falls_short = run.deadline > Outlook::may_miss || run.budget > Outlook::may_miss;
  if (&result == &plans.recommended()) words.emplace_back(falls_short ? "nearest" : "recommended");
  if (words.empty() && plans.is_on_frontier(result)) words.emplace_back("frontier");
  if (run.deadline > Outlook::met) words.push_back(lateness_text(run.deadline.value()));
  if (run.budget > Outlook::met)
    words.emplace_back(run.budget == Outlook::missed ? "over budget" : "may be over budget");
  if (result.prediction.memory.is_tight()) words.emplace_back("tight memory");
  return fmt::format("{}", fmt::join(words, ", "));
}

/// Names the other hardware that the model cannot tell from the recommended: in cost at a size that is as timely, or
/// in time at the same size.
std::string describe_close_calls(const planning::Plans& plans) {
  const planning::Result& chosen = plans.recommended();
  const planning::TimeToTrain& own = chosen.time_to_train.value();
  std::set<std::string> in_cost;
  std::set<std::string> in_time;
  for (const planning::Result& each : plans.ranking.best) {
    if (offer_name(each) == offer_name(chosen)) continue;
    const planning::TimeToTrain& run = each.time_to_train.value();
    const double doubt = sim::doubt_of_ratio(each.range, chosen.range);
    const auto is_close = [&](double one, double other) { return one < other * doubt && other < one * doubt; };
    if (run.deadline <= own.deadline && is_close(run.cost.value(), own.cost.value())) in_cost.insert(offer_name(each));
    if (each.gpus() == chosen.gpus() && is_close(run.seconds.value(), own.seconds.value()))
      in_time.insert(offer_name(each));
  }
  std::vector<std::string> calls;
  if (!in_cost.empty()) calls.push_back(fmt::format("from {} in cost", fmt::join(in_cost, " or ")));
  if (!in_time.empty()) calls.push_back(fmt::format("from as many GPUs of {} in time", fmt::join(in_time, " or ")));
  return calls.empty() ? ""
                       : fmt::format("The model cannot tell {} {}. Measure a few steps on each before you choose.",
                                     offer_name(chosen), fmt::join(calls, ", or "));
}

Chart frontier_chart(const planning::Plans& plans) {
  const sim::TrainingRun& training_run = plans.recommended().scenario.training_run.value();
  Chart chart{Chart::Kind::points, "days", "cost in " + training_run.currency};
  Chart::Series frontier{"frontier", {}, true};
  for (const planning::Result& each : plans.ranking.best) {
    const planning::TimeToTrain& run = each.time_to_train.value();
    Chart::Point point{run.seconds.value() / seconds_per_day, run.cost.value(),
                       hardware_of(each) + ": " + describe_whole_run(each)};
    if (plans.is_on_frontier(each)) frontier.points.push_back(point);
    point.is_marked = &each == &plans.recommended();
    point.label = grouped_count(each.gpus()) + (each.range.is_validated() ? "" : "?");
    if (each.range.is_validated()) {
      point.x_range = {point.x * run.least_factor, point.x * run.most_factor};
      point.y_range = {point.y * run.least_factor, point.y * run.most_factor};
    }
    chart.series_named(offer_name(each) + " at " + price_text(each)).points.push_back(std::move(point));
  }
  chart.series.push_back(std::move(frontier));
  if (training_run.deadline)
    chart.limits.push_back({"deadline", true, seconds(*training_run.deadline) / seconds_per_day});
  if (training_run.budget) chart.limits.push_back({"budget", false, *training_run.budget});
  chart.is_logarithmic = true;
  return chart;
}

}  // namespace

std::string frontier_answer(const planning::Plans& plans) {
  const planning::Result& chosen = plans.recommended();
  return fmt::format("{} {}: {}.", reason_for(chosen.time_to_train.value()), hardware_of(chosen),
                     describe_whole_run(chosen));
}

void show_frontier(const planning::Plans& plans, Report& report) {
  const std::vector<planning::Result>& all = plans.ranking.best;
  const planning::Result& chosen = plans.recommended();
  const auto cost_of = [](const planning::Result& each) { return each.time_to_train.value().cost.value(); };
  for (const auto& [label, other] :
       {std::pair("Quickest", &all.front()), std::pair("Cheapest", &*std::ranges::min_element(all, {}, cost_of))}) {
    if (other != &chosen) report.say(label, fmt::format("{}: {}.", hardware_of(*other), describe_whole_run(*other)));
  }
  if (const planning::TimeToTrain& run = chosen.time_to_train.value();
      run.budget && run.budget <= Outlook::may_miss &&
      chosen.gpus() == std::ranges::max(all, {}, &planning::Result::gpus).gpus())
    report.say("Larger", "No larger cluster had a plan among the sizes that were tried; --gpus tries others.");
  if (const std::string close = describe_close_calls(plans); !close.empty()) {
    report.say("Too close", close, Report::Medium::text);
    report.decision.risks.insert(report.decision.risks.begin(), close);
  }

  Report::Table grid{{{"GPUs", "of", "verdict", "whole run", "cost", "range", "MFU", "best layout"}}, "><<>>>><"};
  for (const planning::Result& each : all) {
    const planning::TimeToTrain& run = each.time_to_train.value();
    grid.rows.push_back({grouped_count(each.gpus()), offer_name(each), remarks_on(plans, each),
                         period_text(run.seconds.value()),
                         money_text(run.cost.value(), each.scenario.training_run.value().currency),
                         each.range.is_validated() ? factors_text(run.least_factor, run.most_factor) : "not validated",
                         percent(each.prediction.mfu), brief_layout(each)});
    const Report::Tone tone = tone_of(each);
    grid.tones.push_back(tone == Report::Tone::good && &each != &chosen ? Report::Tone::plain : tone);
  }
  report.open("Cost against time");
  report.plot(frontier_chart(plans));
  report.say("",
             "Each point has its count of GPUs and the bars of its range, or a question mark if it is not validated. "
             "The ring marks the recommendation.",
             Report::Medium::html);
  report.tabulate(std::move(grid));
  report.say(
      "Eight real runs in ten fall within the range, in both time and cost. On the frontier, nothing else is both "
      "quicker and cheaper." +
      explain_initials(all));
}

}  // namespace steptime::report
