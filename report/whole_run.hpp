// The time and the cost of a whole training run, with their ranges and what puts them at risk.
#pragma once

#include "core/report.hpp"
#include "planning/result.hpp"

namespace steptime::report {

std::string period_text(double seconds);
/// Returns text such as "1.07M USD".
std::string money_text(double amount, std::string_view currency);
/// Returns a range's ends as text such as "-13% +17%".
std::string factors_text(double least, double most);
/// Returns "met", "at risk" or "missed".
std::string_view outlook_name(planning::Outlook outlook);

/// Returns a few words for a table, from "on time" to "late".
std::string lateness_text(planning::Outlook deadline);

/// Whether the scenario gives enough for the time of its whole run.
inline bool has_whole_run(const planning::Result& result) {
  return result.time_to_train && result.time_to_train->seconds;
}

// These three need has_whole_run().
/// Returns text such as "39.7 d (likely 34.5 d to 46.2 d) and 1.07M USD (932k to 1.25M); meets the deadline of 60 d".
std::string describe_whole_run(const planning::Result& result);
/// Returns the run's time, or else its cost, with the range in brackets.
std::string time_with_range(const planning::Result& result);
std::string cost_with_range(const planning::Result& result);

/// Adds the cards of the run's time and cost, if it has any.
void add_run_headlines(const planning::Result& result, Report& report);
/// Adds a labelled line for each of the run's time, cost, failures and scaling. The scenario must have a `job`.
void add_run_lines(const planning::Result& result, Report& report);
Json job_json(const planning::Result& result);

/// Returns a sentence for each thing that could make the answer wrong.
std::vector<std::string> list_risks(const planning::Result& result);
/// Goes by the memory, the deadline, the budget and whether the range is validated.
Report::Tone tone_of(const planning::Result& result);

}  // namespace steptime::report
