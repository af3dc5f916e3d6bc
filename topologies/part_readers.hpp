// The readers of a cluster's parts.
#pragma once

#include "core/section.hpp"
#include "topologies/cluster.hpp"
#include "topologies/keys.hpp"

namespace steptime::topologies {

/// Reads the `gpu` of `owner`: a preset, and any overrides.
Gpu read_gpu(Section& owner, const GpuKeys& keys);
Fabric read_fabric(Section section, const Gpu& gpu, int gpus_per_node, bool is_ideal);
Medium read_medium(Section section, const MediumKeys& keys, double default_efficiency = 1);

/// The transport and the NICs. A system's NICs shrink with `share_of_system`, the part of its GPUs that is used.
Network read_network(Section& section, double share_of_system);
/// For a cluster of `slots` nodes.
void read_layout(Section& section, int slots, Network& network);
/// Reads the listed switches. Fills `hosts` from them if it is empty, and otherwise finds each host among them.
void read_switches(const Section& section, const Value& list, std::vector<std::string>& hosts, Network& network);

/// Reads `nodes` and `placement`, and returns each node's slot. `hosts` may be empty.
std::vector<int> read_placement(Section& cluster, const std::vector<std::string>& hosts, Seed seed);
/// A Slurm host list, or a list of them.
std::vector<std::string> read_hosts(const Value& value);
/// One index into `names`, or the names in a host list; or a list of either. Without names, an index is below `count`.
std::vector<int> read_indices(const Value& value, const std::vector<std::string>& names, int count);

}  // namespace steptime::topologies
