#pragma once

#include <string>

#include "topologies/cluster.hpp"

namespace steptime::report {

/// Returns the cluster's graph in the DOT language, with a box round each node. Parallel cables are one edge.
std::string graphviz_text(const topologies::Cluster& cluster, bool with_rates);

}  // namespace steptime::report
