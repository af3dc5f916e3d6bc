#pragma once

#include <string>

#include "sim/analysis/collective_sweep.hpp"

namespace steptime {

std::string sweep_text(const Cluster& cluster, const CollectiveSweep& sweep);
Json sweep_json(const CollectiveSweep& sweep);

}  // namespace steptime
