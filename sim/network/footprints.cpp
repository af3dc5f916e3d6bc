#include "sim/network/footprints.hpp"

#include <algorithm>

namespace steptime::sim {
namespace {

constexpr int unvisited = -1;

}  // namespace

FootprintMaker::FootprintMaker(const topologies::Topology& topology, bool folds)
    : topology_(topology), folds_(folds), position_of_chassis_(topology.chassis_count(), unvisited) {
  const topologies::Cluster& cluster = topology.cluster();
  position_of_domain_.assign(
      1 + cluster.domain_of(*std::ranges::max_element(cluster.nodes, {}, &topologies::Node::slot)), unvisited);
}

Footprints FootprintMaker::make(const Communicator& communicator) {
  Footprints footprints;
  for (int group = 0; group < communicator.group_count(); ++group) add_group(communicator.members(group), footprints);
  return footprints;
}

bool FootprintMaker::visit(topologies::ChassisId chassis, Footprints& footprints) {
  int& position = position_of_chassis_[chassis];
  const bool is_new = position == unvisited;
  description_.push_back(is_new ? -1 - topology_.kind_of(chassis) : position);
  if (!is_new) return false;
  position = length(footprints.chassis) - footprints.starts.back();
  footprints.chassis.push_back(chassis);
  return true;
}

void FootprintMaker::add_group(std::span<const Rank> members, Footprints& footprints) {
  description_.assign(1, length(members));
  int domains = 0;
  for (const Rank rank : members) {
    const topologies::Device& gpu = topology_.device(rank);
    description_.push_back(gpu.index);
    if (!visit(gpu.node, footprints)) continue;
    int& domain = position_of_domain_[topology_.node_of(rank).nvlink_domain];
    if (domain == unvisited) domain = domains++;
    description_.push_back(domain);
  }
  for (const Rank rank : members) {
    position_of_domain_[topology_.node_of(rank).nvlink_domain] = unvisited;
    const auto [first, count] = domains > 1 ? topology_.nics_near(rank) : topologies::DeviceRun();
    for (topologies::DeviceId nic = first; nic < first + count; ++nic) {
      std::optional<topologies::DeviceId> above = topology_.network_switch_above(nic);
      while (above && visit(topology_.chassis_of_device(*above), footprints))
        above = topology_.network_switch_above(*above);
    }
  }
  footprints.starts.push_back(length(footprints.chassis));
  for (const topologies::ChassisId chassis : footprints.of(length(footprints.twins)))
    position_of_chassis_[chassis] = unvisited;

  if (!folds_ || (domains > 1 && topology_.cluster().network->routing == topologies::Routing::ecmp))
    description_ = {0, twins_.count()};
  footprints.twins.push_back(twins_(description_));
  footprints.nvlink_domains = std::max(footprints.nvlink_domains, domains);
}

}  // namespace steptime::sim
