// The nodes and switches that each group of a communicator may use.
//
// Two groups are twins if their footprints correspond in order: chassis of the same kinds, joined in the same way, with
// the members at the same places. Every route of one then has a counterpart in the other, so one Pattern serves both.
// ECMP picks a route by its ends' numbers, so a group that crosses such a network has no twin.
#pragma once

#include <span>
#include <vector>

#include "core/numbering.hpp"
#include "sim/collectives/collective.hpp"
#include "topologies/topology.hpp"

namespace steptime::sim {

struct Footprints {
  /// The most NVLink domains that one group spans.
  int nvlink_domains = 0;
  /// For each group, a number that it shares with its twins in every communicator.
  std::vector<int> twins;
  /// The footprints one after another, and where each begins.
  std::vector<topologies::ChassisId> chassis;
  std::vector<int> starts{0};

  std::span<const topologies::ChassisId> of(int group) const {
    return std::span(chassis).subspan(starts[group], starts[group + 1] - starts[group]);
  }
};

class FootprintMaker {
 public:
  /// Unless it `folds`, no groups are twins.
  FootprintMaker(const topologies::Topology& topology, bool folds);

  Footprints make(const Communicator& communicator);

 private:
  void add_group(std::span<const Rank> members, Footprints& footprints);
  /// Adds a chassis to the description, and to the footprint if it is new there. Returns whether it was.
  bool visit(topologies::ChassisId chassis, Footprints& footprints);

  const topologies::Topology& topology_;
  bool folds_;
  Numbering<std::vector<int>> twins_;
  // The rest are working space for one group.
  std::vector<int> description_;
  std::vector<int> position_of_chassis_;
  std::vector<int> position_of_domain_;
};

}  // namespace steptime::sim
