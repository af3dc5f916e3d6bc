#pragma once

#include <string>

#include "topologies/cluster.hpp"

namespace steptime::report {

/// Returns a summary such as "8 x h100-sxm in 1 node; nvswitch at 450 GB/s per GPU".
std::string describe(const topologies::Cluster& cluster);

}  // namespace steptime::report
