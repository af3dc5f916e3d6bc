// A scenario, in words.
#pragma once

#include "core/report.hpp"
#include "sim/analysis/prediction.hpp"
#include "sim/analysis/range.hpp"

namespace steptime::report {

/// A label and a line each, for the model, the cluster and so on.
std::vector<Row> list_assumptions(const sim::Scenario& scenario, const sim::Prediction& prediction);
std::string describe_range(const sim::StepRange& range);
/// Such as "llama-3-8b on 64 x h100-sxm".
std::string title_of(const sim::Scenario& scenario);
/// What a scenario has under `not_modelled`, as labelled lines.
std::vector<Row> omission_rows(const std::vector<std::string>& not_modelled);
void add_omissions(const std::vector<std::string>& not_modelled, Report& report);

}  // namespace steptime::report
