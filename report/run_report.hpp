#pragma once

#include <string>

#include "sim/analysis/prediction.hpp"

namespace steptime {

struct RunReportOptions {
  /// Lists rank 0's collectives.
  bool collectives = false;
  /// Lists the busiest links, which the JSON always does.
  bool links = false;
};

/// One screen, unless options add lists.
std::string run_text(const Scenario& scenario, const Prediction& prediction, const RunReportOptions& options = {});
std::vector<std::string> run_warnings(const Prediction& prediction);
Json run_json(const Scenario& scenario, const Prediction& prediction, const RunReportOptions& options = {});

}  // namespace steptime
