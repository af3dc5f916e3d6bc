#pragma once

#include "core/report.hpp"
#include "planning/result.hpp"

namespace steptime::report {

struct RunReportOptions {
  /// Lists rank 0's collectives.
  bool collectives = false;
  /// Lists the busiest links, which the JSON always does.
  bool links = false;
  /// Adds the charts, which need the result's Programs and Timeline.
  bool draws = false;
};

/// As text it is one screen, unless options add lists.
Report run_report(const planning::Result& result, const RunReportOptions& options = {});
/// What the prediction warns of, besides what reading its scenario did.
std::vector<std::string> run_warnings(const sim::Prediction& prediction);

}  // namespace steptime::report
