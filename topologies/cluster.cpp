#include "topologies/cluster.hpp"

#include <algorithm>

namespace steptime::topologies {

bool Cluster::spans_fabrics() const {
  return std::ranges::any_of(nodes, [&](const Node& node) { return domain_of(node) != domain_of(nodes.front()); });
}

int Cluster::ranks() const {
  int total = 0;
  for (const Node& node : nodes) total += node.gpus;
  return total;
}

std::string Cluster::node_name(int node) const {
  return hosts.empty() ? "node " + std::to_string(node) : hosts[nodes[node].slot];
}

}  // namespace steptime::topologies
