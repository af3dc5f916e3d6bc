// NCCL's double binary tree. In the first tree, node 0 is a root with one child, odd nodes are leaves, and a node's
// height is its lowest set bit. The second is its mirror image for an even count, and is shifted by one for an odd.
#pragma once

#include <optional>
#include <vector>

namespace steptime::sim {

struct TreeNeighbours {
  std::optional<int> parent;
  std::vector<int> children;
};

TreeNeighbours tree_neighbours(int node, int nodes, bool second_tree);

}  // namespace steptime::sim
