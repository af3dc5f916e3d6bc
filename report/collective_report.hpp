#pragma once

#include <string>

#include "core/report.hpp"
#include "sim/analysis/collective_sweep.hpp"
#include "sim/analysis/collective_walk.hpp"

namespace steptime::report {

/// Adds a walk as a table for each step in text, and as an animation on a page. Its peers must all be ranks.
void animate_walk(const sim::CollectiveWalk& walk, Report& report);

/// The text has the columns of nccl-tests, followed by the chosen algorithm and protocol. If there is a `walk`, the
/// text shows it chunk by chunk instead.
Report collective_report(const topologies::Cluster& cluster, const sim::CollectiveSweep& sweep,
                         const std::optional<sim::CollectiveWalk>& walk, bool lists_links);

}  // namespace steptime::report
