#pragma once

#include <span>
#include <vector>

#include "topologies/topology.hpp"

namespace steptime::sim {

/// A group's members, sorted into the NVLink domains that they span. Both keep the order of the group.
class NvlinkDomains {
 public:
  NvlinkDomains(const topologies::Topology& topology, std::span<const Rank> members);

  int count() const { return length(kinds_); }
  /// The count of members before each domain. A last entry counts all of them.
  const std::vector<int>& starts() const { return starts_; }
  std::span<const Rank> members(int domain) const {
    return std::span(ranks_).subspan(starts_[domain], starts_[domain + 1] - starts_[domain]);
  }
  /// Returns the position in the whole group of one of a domain's members.
  int place_in_group(int domain, int member) const { return places_[starts_[domain] + member]; }
  /// Domains of one kind have their members at the same places in nodes that are alike. Kinds are numbered in order.
  const std::vector<int>& kinds() const { return kinds_; }
  int kind_of(int domain) const { return kinds_[domain]; }

 private:
  std::vector<int> starts_;
  std::vector<Rank> ranks_;
  std::vector<int> places_;
  std::vector<int> kinds_;
};

}  // namespace steptime::sim
