#pragma once

#include <string>

#include "planning/analysed_run.hpp"
#include "report/page.hpp"

namespace steptime {

struct RunReportOptions {
  /// Lists rank 0's collectives.
  bool collectives = false;
  /// Lists the busiest links, which the JSON always does.
  bool links = false;
};

/// One screen, unless options add lists.
std::string run_text(const AnalysedRun& run, const RunReportOptions& options = {});
/// With pictures, for HTML.
Page run_page(const AnalysedRun& run);
std::vector<std::string> run_warnings(const Prediction& prediction);
/// The same, after those of reading its scenario.
std::vector<std::string> run_warnings(const Reading& reading, const Prediction& prediction);
/// The keys that every step has.
Json step_json(const Prediction& prediction, const StepRange& range, const Bottleneck& bottleneck);
Json run_json(const AnalysedRun& run, const RunReportOptions& options = {});

}  // namespace steptime
