// The parts that several reports have: the whole run, the calibration, the links and the stragglers.
#pragma once

#include <string>

#include "core/json.hpp"
#include "planning/time_to_train.hpp"
#include "report/layout.hpp"
#include "sim/analysis/calibration_coverage.hpp"
#include "sim/analysis/stragglers.hpp"
#include "sim/network/traffic.hpp"

namespace steptime {

std::string period_text(double seconds);
/// A label and a line each.
std::vector<Row> job_lines(const Scenario& scenario, const Prediction& prediction, const TimeToTrain& job);
Json job_json(const TimeToTrain& job);

/// One sentence, to follow the word "Calibration".
std::string coverage_text(const CalibrationCoverage& coverage);
Json coverage_json(const CalibrationCoverage& coverage);
std::vector<std::string> coverage_warnings(const CalibrationCoverage& coverage);

/// The share of the period for which it is full.
double utilisation(const LinkTraffic& link, Duration period);
std::string links_text(const Traffic& traffic, Duration period);
Json links_json(const Traffic& traffic, Duration period);

std::string spread_text(const StepSeries& steps);
Json spread_json(const StepSeries& steps);

std::string stragglers_text(const Scenario& scenario, const Prediction& prediction, const Stragglers& stragglers);
Json stragglers_json(const Stragglers& stragglers);

}  // namespace steptime
