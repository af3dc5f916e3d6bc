#pragma once

#include <string>

#include "topologies/cluster.hpp"

namespace steptime::report {

/// Such as "8 x h100-sxm in 1 node; nvswitch at 450 GB/s a GPU".
std::string describe(const topologies::Cluster& cluster);

}  // namespace steptime::report
