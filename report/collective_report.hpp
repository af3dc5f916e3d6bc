#pragma once

#include <string>

#include "core/report.hpp"
#include "sim/analysis/collective_sweep.hpp"
#include "sim/analysis/collective_walk.hpp"

namespace steptime::report {

/// The text has the columns of nccl-tests and then what was chosen, or else the walk, chunk by chunk.
Report collective_report(const topologies::Cluster& cluster, const sim::CollectiveSweep& sweep,
                         const std::optional<sim::CollectiveWalk>& walk, bool lists_links);

}  // namespace steptime::report
