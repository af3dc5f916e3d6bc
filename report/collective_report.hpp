#pragma once

#include <string>

#include "core/report.hpp"
#include "sim/analysis/collective_sweep.hpp"
#include "sim/analysis/collective_walk.hpp"

namespace steptime {

/// The text has the columns of nccl-tests and then what was chosen, or else the walk, chunk by chunk.
Report collective_report(const Cluster& cluster, const CollectiveSweep& sweep,
                         const std::optional<CollectiveWalk>& walk, bool lists_links);

}  // namespace steptime
