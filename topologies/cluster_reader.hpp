#pragma once

#include "core/limits.hpp"
#include "core/section.hpp"
#include "topologies/cluster.hpp"
#include "topologies/keys.hpp"

namespace steptime::topologies {

Seed read_seed(Section& scenario);

/// Reads a scenario's `cluster`. `seed` decides a scattered placement and ECMP's choices.
Cluster read_cluster(Section& scenario, Seed seed);

/// Reads a choice of the job's nodes, given by number or by host name, and returns their indices.
std::vector<int> read_node_choice(const Value& value, const Cluster& cluster);
}  // namespace steptime::topologies
