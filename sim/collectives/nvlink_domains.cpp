#include "sim/collectives/nvlink_domains.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/numbering.hpp"

namespace steptime::sim {

NvlinkDomains::NvlinkDomains(const topologies::Topology& topology, std::span<const Rank> members)
    : starts_{0}, ranks_(members.size()), places_(members.size()) {
  std::unordered_map<int, int> positions;
  std::vector<int> domain_of_member;
  domain_of_member.reserve(members.size());
  for (const Rank rank : members) {
    const auto [entry, is_new] = positions.try_emplace(topology.node_of(rank).nvlink_domain, length(positions));
    if (is_new) starts_.push_back(0);
    ++starts_[entry->second + 1];
    domain_of_member.push_back(entry->second);
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  std::vector<int> filled = starts_;
  for (int place = 0; place < length(members); ++place) {
    const int sorted = filled[domain_of_member[place]]++;
    ranks_[sorted] = members[place];
    places_[sorted] = place;
  }

  Numbering<std::vector<int>> kinds;
  std::vector<int> description;
  std::vector<int> nodes;
  for (int domain = 0; domain < length(positions); ++domain) {
    description.clear();
    nodes.clear();
    for (const Rank rank : this->members(domain)) {
      const topologies::Device& gpu = topology.device(rank);
      const auto position = static_cast<int>(std::ranges::find(nodes, gpu.node) - nodes.begin());
      if (position == length(nodes)) nodes.push_back(gpu.node);
      for (const int fact : {position, topology.kind_of(gpu.node), gpu.index}) description.push_back(fact);
    }
    kinds_.push_back(kinds(description));
  }
}

}  // namespace steptime::sim
