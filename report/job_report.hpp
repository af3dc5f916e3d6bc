// The part of `run`'s report that is about the whole training run.
#pragma once

#include "planning/time_to_train.hpp"
#include "report/layout.hpp"

namespace steptime {

std::string period_text(double seconds);
/// A label and a line each.
std::vector<Row> job_lines(const Scenario& scenario, const Prediction& prediction, const TimeToTrain& job);
Json job_json(const TimeToTrain& job);

}  // namespace steptime
