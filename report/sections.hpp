// The parts that several reports have: the calibration, the links and the stragglers.
#pragma once

#include <string>

#include "core/json.hpp"
#include "report/layout.hpp"
#include "sim/analysis/calibration_coverage.hpp"
#include "sim/analysis/stragglers.hpp"
#include "sim/network/traffic.hpp"

namespace steptime::report {

/// Returns one sentence, to follow the label "Calibration".
std::string coverage_text(const sim::CalibrationCoverage& coverage);
Json coverage_json(const sim::CalibrationCoverage& coverage);
std::vector<std::string> coverage_warnings(const sim::CalibrationCoverage& coverage);

/// Returns the share of `period` for which the link is saturated.
double utilisation(const sim::LinkTraffic& link, Duration period);
std::string links_text(const sim::Traffic& traffic, Duration period);
Json links_json(const sim::Traffic& traffic, Duration period);

std::string spread_text(const sim::StepSeries& steps);
Json spread_json(const sim::StepSeries& steps);

std::string stragglers_text(const sim::Scenario& scenario, const sim::Prediction& prediction,
                            const sim::Stragglers& stragglers);
Json stragglers_json(const sim::Stragglers& stragglers);

}  // namespace steptime::report
