// Sums run up a chain inside each NVLink domain and then up a binary tree of NVLink domains, and the result runs back
// down. Half the channels use a second tree, in which the first one's leaves are the inner nodes, so an NVLink domain
// sends 2 S (NCCL 2.4).
#include "sim/collectives/algorithms.hpp"
#include "sim/collectives/binary_trees.hpp"

namespace steptime::sim {
namespace {

enum TreeStage { to_root, to_leaves };

void connect_in_tree(const Shape& shape, Peer peer, std::vector<Connection>& out) {
  const int nvlink_domain = shape.domain_of(peer);
  std::optional<Peer> parent = peer - 1;
  std::vector<Peer> children;
  if (peer == shape.head(nvlink_domain)) {
    const TreeNeighbours neighbours = tree_neighbours(nvlink_domain, shape.nvlink_domains(), shape.second_tree);
    parent = neighbours.parent ? std::optional(shape.head(*neighbours.parent)) : std::nullopt;
    for (const int child : neighbours.children) children.push_back(shape.head(child));
  }
  const auto send_down = [&](Peer child) {
    out.push_back({.from = peer, .to = child, .stage = to_leaves, .awaited_stage = parent ? to_leaves : to_root});
  };
  if (parent) out.push_back({.from = peer, .to = *parent, .adding = 1, .stage = to_root, .awaited_stage = to_root});
  for (const Peer child : children) send_down(child);
  if (peer < shape.tail(nvlink_domain)) send_down(peer + 1);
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

}  // namespace steptime::sim
