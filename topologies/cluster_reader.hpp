#pragma once

#include "core/section.hpp"
#include "topologies/cluster.hpp"

namespace steptime {

inline constexpr int most_ranks = 1 << 20;

/// Reads a scenario's `cluster`.
Cluster read_cluster(Section& scenario);

}  // namespace steptime
