// Sums run up a chain inside each island and then up a binary tree of islands, and the result runs back down. Half the
// channels use a second tree, in which the first one's leaves are the inner nodes, so an island sends 2 S (NCCL 2.4).
#include "sim/collectives/algorithms.hpp"
#include "sim/collectives/binary_trees.hpp"

namespace steptime {
namespace {

enum TreeStage { to_root, to_leaves };

void connect_in_tree(const Shape& shape, Peer peer, std::vector<Connection>& out) {
  const int island = shape.island_of(peer);
  std::optional<Peer> parent = peer - 1;
  std::vector<Peer> children;
  if (peer == shape.head(island)) {
    const TreeNeighbours islands = tree_neighbours(island, shape.islands(), shape.second_tree);
    parent = islands.parent ? std::optional(shape.head(*islands.parent)) : std::nullopt;
    for (const int child : islands.children) children.push_back(shape.head(child));
  }
  const auto send_down = [&](Peer child) {
    out.push_back({.from = peer, .to = child, .stage = to_leaves, .awaited_stage = parent ? to_leaves : to_root});
  };
  if (parent) out.push_back({.from = peer, .to = *parent, .adding = 1, .stage = to_root, .awaited_stage = to_root});
  for (const Peer child : children) send_down(child);
  if (peer < shape.tail(island)) send_down(peer + 1);
}

Schedule tree_schedule(const Shape& shape) {
  return {.connections_from = [shape](Peer peer, auto& out) {
    if (peer < shape.ranks()) connect_in_tree(shape, peer, out);
  }};
}

}  // namespace

Algorithm tree_algorithm() {
  using enum Operation;
  static const AlgorithmTraits traits{
      .name = "tree", .schedule = tree_schedule, .spread = Spread::trees, .serves = {all_reduce}, .climbs_trees = true};
  return Algorithm(traits);
}

}  // namespace steptime
