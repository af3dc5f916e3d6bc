// The two ways from a group's channels to their flows. Both route the inside of one NVLink domain for all like it.
#pragma once

#include "sim/network/partition.hpp"
#include "sim/network/pattern.hpp"

namespace steptime::sim {

struct Router {
  const topologies::Topology& topology;
  const Channels& channels;
  Duration step_launch;
  /// Working space.
  LinkLoads& loads;
};

struct RoutedPattern {
  /// It lacks only its loads.
  Pattern pattern;
  /// The classes of the group's NVLink domains.
  Partition domains;
  /// The loads on the network's switches, and on the nodes of each class's representative.
  std::vector<LinkLoad> loads;
};

/// Follows the channels' Skeletons. Unless it `folds`, it routes the inside of every domain.
RoutedPattern route_skeletons(const Router& router, const PlaneShares& shares, bool folds);

/// Counts the connections of a complete Schedule, such as an all-to-all. Of N ranks, one in a domain of n sends N - n
/// chunks through its NIC. A switch with b ranks below it sends b (N - b) chunks up, less the pairs that share a
/// domain. Only under ECMP is each pair followed, and InputError is thrown if they are too many.
RoutedPattern route_all_pairs(const Router& router, const PlaneShares& shares);

}  // namespace steptime::sim
