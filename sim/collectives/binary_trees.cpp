#include "sim/collectives/binary_trees.hpp"

namespace steptime::sim {
namespace {

/// A node of height h has two taller nodes at distance h. Its parent is the lower of them in the tree, or the other if
/// the lower does not exist.
int parent_in_first_tree(int node, int nodes) {
  const int height = node & -node;
  const int above = (node - height) | (2 * height);
  return above < nodes ? above : node - height;
}

}  // namespace

TreeNeighbours tree_neighbours(int node, int nodes, bool second_tree) {
  const auto renumber = [&](int number, int direction) {
    if (!second_tree) return number;
    return nodes % 2 == 0 ? nodes - 1 - number : (number + direction + nodes) % nodes;
  };
  const int own = renumber(node, -1);
  TreeNeighbours neighbours;
  if (own != 0) neighbours.parent = renumber(parent_in_first_tree(own, nodes), 1);
  for (int distance = 1; distance < nodes; distance *= 2) {
    for (const int other : {own - distance, own + distance}) {
      if (other > 0 && other < nodes && parent_in_first_tree(other, nodes) == own)
        neighbours.children.push_back(renumber(other, 1));
    }
  }
  return neighbours;
}

}  // namespace steptime::sim
