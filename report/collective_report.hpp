#pragma once

#include <string>

#include "sim/analysis/collective_sweep.hpp"
#include "sim/analysis/collective_walk.hpp"

namespace steptime {

/// In the columns of nccl-tests, and then what was chosen.
std::string sweep_text(const Cluster& cluster, const CollectiveSweep& sweep, bool lists_links);
Json sweep_json(const CollectiveSweep& sweep);

std::string walk_text(const CollectiveWalk& walk);
Json walk_json(const CollectiveWalk& walk);

}  // namespace steptime
