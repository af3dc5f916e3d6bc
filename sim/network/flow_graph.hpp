// Ranks, groups, flows and links: all that the `flow` fidelity simulates, and its folding.
//
// A link that only one group uses is left out, since the flows' paces already allow for it. Of links with the same
// loads, only the slowest is kept. A Method that carries only a few scalars uses no link.
//
// Folding finds classes, and keeps one member of each. Ranks, groups and flows of one class are tied to the same
// classes, and links of one class get the same load from each class of flows. That is exact: max-min rates are unique,
// and equal rates within each class meet their conditions. The order of ranks in a ring is no part of the graph, so a
// slow rank or link splits only the classes that it touches.
//
// It is done twice. Whole groups and chassis are folded first, so flows and links are listed only for one of each
// class. Those are folded in turn, which merges channels and rails.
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
    /// The flow has its links to itself unless a member of its group is in one of these at the same time. That holds of
    /// a GPU's own links, if only that GPU's groups use them. Any other shared link puts every communicator here.
    CommunicatorMask rivals = 0;
  };

  Partition ranks;
  std::vector<Group> groups;
  std::vector<Flow> flows;
  std::vector<Bandwidth> links;
};

/// Builds the graph of every collective that the tuner has planned. Ranks of different `roles` stay apart, and so does
/// everything if the settings turn folding off.
FlowGraph build_flow_graph(CollectiveTuner& tuner, const std::vector<int>& roles);

/// Merges the ranks, groups, flows and links that behave alike. `roles` has an entry for each rank.
FlowGraph fold(const FlowGraph& graph, const std::vector<int>& roles);

}  // namespace steptime::sim
