// Rings through the GPUs of one fabric, which between them load its cables as evenly as they can.
#pragma once

#include <vector>

#include "topologies/cluster.hpp"

namespace steptime::sim {

/// An order of positions in a list of GPUs.
using FabricRing = std::vector<int>;

/// `gpus` are numbered inside their node. A switched fabric needs only one ring; a mesh needs one for each way round.
std::vector<FabricRing> fabric_rings(topologies::FabricKind kind, const std::vector<int>& gpus);

}  // namespace steptime::sim
