#pragma once

#include <string>

#include "sim/analysis/prediction.hpp"

namespace steptime {

struct RunReportOptions {
  /// Lists rank 0's collectives.
  bool collectives = false;
};

/// One screen, unless options add lists.
std::string run_text(const Scenario& scenario, const Prediction& prediction, const RunReportOptions& options = {});
Json run_json(const Prediction& prediction, const RunReportOptions& options = {});

/// Such as "8 x h100-sxm in 1 node; nvswitch at 450 GB/s a GPU".
std::string describe(const Cluster& cluster);

}  // namespace steptime
