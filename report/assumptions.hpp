// A scenario, in words.
#pragma once

#include "core/report.hpp"
#include "sim/analysis/prediction.hpp"
#include "sim/analysis/range.hpp"

namespace steptime {

/// A label and a line each, for the model, the cluster and so on.
std::vector<Row> list_assumptions(const Scenario& scenario, const Prediction& prediction);
std::string describe_range(const StepRange& range);
/// Such as "llama-3-8b on 64 x h100-sxm".
std::string title_of(const Scenario& scenario);
/// What a scenario has under `not_modelled`, as labelled lines.
std::vector<Row> omission_rows(const std::vector<std::string>& not_modelled);
void add_omissions(const std::vector<std::string>& not_modelled, Report& report);

}  // namespace steptime
