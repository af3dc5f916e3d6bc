// Ranks, groups, flows and links: all that the `flow` fidelity simulates, and its folding.
//
// A link that only one group uses is left out, since the flows' paces already allow for it. Of links with the same
// loads, only the slowest is kept. Folding then finds classes whose members see the same classes around them, and keeps
// one of each. That is exact: max-min rates are unique, and equal rates within each class meet their conditions.
// The order of ranks in a ring is no part of the graph, so a slow rank or link splits only the classes that it touches.
#pragma once

#include <vector>

#include "sim/network/network_model.hpp"
#include "sim/network/shared_links.hpp"
#include "sim/network/tuner.hpp"

namespace steptime::sim {

struct FlowGraph {
  struct Group {
    int communicator;
    /// The classes of ranks that are in the group.
    std::vector<int> members;
  };

  struct Flow {
    int group;
    Method method;
    int phase;
    Pace pace;
    /// The share of the collective's size that its heaviest connection carries.
    double heaviest_share;
    std::vector<LinkUse> uses;
  };

  Partition ranks;
  std::vector<Group> groups;
  std::vector<Flow> flows;
  std::vector<Bandwidth> links;
};

/// Builds the graph of every collective that the tuner has planned, with each rank in a class of its own.
FlowGraph build_flow_graph(CollectiveTuner& tuner);

/// Merges the ranks, groups, flows and links that behave alike. Ranks of different `roles` stay apart.
FlowGraph fold(const FlowGraph& graph, const std::vector<int>& roles);

}  // namespace steptime::sim
