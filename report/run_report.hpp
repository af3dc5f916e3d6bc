#pragma once

#include <string>

#include "report/page.hpp"
#include "sim/analysis/bottleneck.hpp"
#include "sim/analysis/prediction.hpp"
#include "sim/analysis/range.hpp"

namespace steptime {

inline constexpr int usual_links = 10;

struct RunReportOptions {
  /// Lists rank 0's collectives.
  bool collectives = false;
  /// Lists the busiest links, which the JSON always does.
  bool links = false;
};

/// One screen, unless options add lists.
std::string run_text(const Scenario& scenario, const Prediction& prediction, const RunReportOptions& options = {});
/// With pictures, for HTML.
Page run_page(const Scenario& scenario, const Prediction& prediction);
std::vector<std::string> run_warnings(const Prediction& prediction);
/// The keys that every step has.
Json step_json(const Prediction& prediction, const StepRange& range, const Bottleneck& bottleneck);
Json run_json(const Scenario& scenario, const Prediction& prediction, const RunReportOptions& options = {});

}  // namespace steptime
