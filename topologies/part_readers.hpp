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

/// Reads the transport and the NICs. A system's NIC count is scaled by `share_of_system`, the share of its GPUs in use.
Network read_network(Section& section, double share_of_system);
/// Reads the shape of the switch tree, for a cluster of `slots` nodes.
void read_layout(Section& section, int slots, Network& network);
/// Reads the listed switches, and finds each host's leaf. If `hosts` is empty, it is first filled from the switches.
void read_switches(const Section& section, const Value& list, std::vector<std::string>& hosts, Network& network);

/// Reads `nodes` and `placement`, and returns each node's slot. `hosts` may be empty.
std::vector<int> read_placement(Section& cluster, const std::vector<std::string>& hosts, Seed seed);
/// Reads a Slurm host list, or a list of them, and returns the host names.
std::vector<std::string> read_hosts(const Value& value);
/// Reads a number, a host list or a list of either, and returns indices into `names`. A number must be below `count`,
/// and `names` may be empty.
std::vector<int> read_indices(const Value& value, const std::vector<std::string>& names, int count);

}  // namespace steptime::topologies
