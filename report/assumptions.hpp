// Describes a scenario in words.
#pragma once

#include "core/report.hpp"
#include "sim/analysis/prediction.hpp"
#include "sim/analysis/range.hpp"

namespace steptime::report {

/// Returns a row of a label and a line of text for the model, the cluster and so on.
std::vector<Row> list_assumptions(const sim::Scenario& scenario, const sim::Prediction& prediction);
/// Adds such rows, in a panel at the end of the page.
void add_assumption_rows(const std::vector<Row>& rows, Report& report, std::string heading = "Assumptions");
std::string describe_range(const sim::StepRange& range);
/// Returns a title such as "llama-3-8b on 64 x h100-sxm".
std::string title_of(const sim::Scenario& scenario);
/// Returns a labelled row for each entry of a scenario's `not_modelled`.
std::vector<Row> omission_rows(const std::vector<std::string>& not_modelled);
void add_omissions(const std::vector<std::string>& not_modelled, Report& report);

}  // namespace steptime::report
