#pragma once

#include "core/report.hpp"
#include "planning/result.hpp"

namespace steptime::report {

struct RunReportOptions {
  /// Lists rank 0's collectives.
  bool collectives = false;
  /// Lists the busiest links in the text. The JSON always has them.
  bool links = false;
  /// Adds the charts, which need the result's Programs and Timeline.
  bool draws = false;
};

/// The report's text fits one screen, unless `options` add lists.
Report run_report(const planning::Result& result, const RunReportOptions& options = {});
/// Returns the prediction's warnings, which do not include those from reading its scenario.
std::vector<std::string> run_warnings(const sim::Prediction& prediction);

/// Adds the cards of the whole run, the step and the memory.
void add_headlines(const planning::Result& result, Report& report);

}  // namespace steptime::report
