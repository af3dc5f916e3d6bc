#include "sim/collectives/channels.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

namespace steptime::sim {
namespace {

/// NCCL's own limit on channels.
constexpr int max_layouts = 64;

}  // namespace

int count_nvlink_domains(const topologies::Topology& topology, const std::vector<Rank>& members) {
  std::unordered_set<int> nvlink_domains;
  for (const Rank rank : members) nvlink_domains.insert(topology.node_of(rank).nvlink_domain);
  return length(nvlink_domains);
}

Range Channel::range_of(int chunk, Count elements) const {
  const Range whole{0, elements};
  if (has_blocks(shape.operation)) return whole.part(members[chunk], shape.ranks()).part(index, count);
  return whole.part(index, count).part(chunk, schedule.chunks);
}

Channels::Channels(const topologies::Topology& topology, std::vector<Rank> members, Algorithm algorithm,
                   Operation operation)
    : topology_(topology), members_(std::move(members)), algorithm_(algorithm), operation_(operation) {
  find_domains();
  const auto spread_over = [&](int ways) { layouts_ = std::min(max_layouts, std::lcm(layouts_, std::max(1, ways))); };
  std::map<std::vector<int>, std::shared_ptr<const std::vector<FabricRing>>> known_rings;
  for (NvlinkDomain& nvlink_domain : nvlink_domains_) {
    if (algorithm_->spread == Spread::pairs) {
      for (const Rank rank : nvlink_domain.members)
        spread_over(nvlink_domains_.size() > 1 ? length(topology.nics_near(rank)) : 1);
      continue;
    }
    std::vector<int> gpus;
    gpus.reserve(nvlink_domain.members.size());
    for (const Rank rank : nvlink_domain.members) gpus.push_back(topology.device(rank).index);
    auto& rings = known_rings[gpus];
    if (!rings) rings = std::make_shared<std::vector<FabricRing>>(fabric_rings(topology.cluster().fabric.kind, gpus));
    nvlink_domain.rings = rings;
    find_ports(nvlink_domain);
    spread_over(length(*rings));
    spread_over(length(nvlink_domain.ports));
  }
  const bool has_two_trees =
      nvlink_domains_.size() > 1 && (algorithm_->spread == Spread::trees || algorithm_->spread == Spread::heads);
  count_ = has_two_trees ? 2 * layouts_ : layouts_;
}

void Channels::find_domains() {
  std::unordered_map<int, int> position_of_domain;
  int place = 0;
  for (const Rank rank : members_) {
    const auto [entry, is_new] =
        position_of_domain.try_emplace(topology_.node_of(rank).nvlink_domain, length(nvlink_domains_));
    if (is_new) nvlink_domains_.emplace_back();
    nvlink_domains_[entry->second].members.push_back(rank);
    nvlink_domains_[entry->second].places.push_back(place++);
  }
}

void Channels::find_ports(NvlinkDomain& nvlink_domain) const {
  for (int member = 0; member < length(nvlink_domain.members); ++member) {
    if (nvlink_domains_.size() == 1) {
      if (member == 0 || algorithm_->spread == Spread::heads) nvlink_domain.ports.push_back({.member = member});
      continue;
    }
    for (const topologies::DeviceId nic : topology_.nics_near(nvlink_domain.members[member])) {
      if (nvlink_domain.ports.empty() || nvlink_domain.ports.back().nic != nic)
        nvlink_domain.ports.push_back({nic, member});
    }
  }
}

void Channels::order_by_domain(Channel& channel) const {
  const int layout = channel.index % layouts_;
  for (const NvlinkDomain& nvlink_domain : nvlink_domains_) {
    const Port& port = nvlink_domain.ports[layout % nvlink_domain.ports.size()];
    const FabricRing& ring = (*nvlink_domain.rings)[layout % nvlink_domain.rings->size()];
    const std::size_t entry = std::ranges::find(ring, port.member) - ring.begin();
    for (std::size_t step = 0; step < ring.size(); ++step) {
      const int member = ring[(entry + step) % ring.size()];
      const Rank rank = nvlink_domain.members[member];
      channel.members.push_back(nvlink_domain.places[member]);
      if (rank == members_.front()) channel.shape.root = length(channel.endpoints);
      channel.endpoints.push_back({rank, port.nic});
    }
    channel.shape.domain_starts.push_back(length(channel.endpoints));
  }
  if (algorithm_->spread != Spread::heads) return;
  for (const NvlinkDomain& nvlink_domain : nvlink_domains_)
    channel.endpoints.push_back({topology_.switch_above(nvlink_domain.members.front())});
}

void Channels::order_by_rank(Channel& channel) const {
  for (const Rank rank : members_) {
    const std::vector<topologies::DeviceId> nics = topology_.nics_near(rank);
    channel.members.push_back(length(channel.members));
    channel.endpoints.push_back({rank, nics.empty() ? 0 : nics[channel.index % nics.size()]});
  }
  channel.shape.domain_starts.push_back(length(members_));
}

Channel Channels::channel(int index) const {
  Channel channel{.index = index,
                  .count = count_,
                  .shape = {.operation = operation_, .domain_starts = {0}, .second_tree = index >= layouts_}};
  channel.endpoints.reserve(members_.size());
  channel.members.reserve(members_.size());
  if (algorithm_->spread == Spread::pairs) {
    order_by_rank(channel);
  } else {
    order_by_domain(channel);
  }
  channel.schedule = algorithm_->schedule(channel.shape);
  return channel;
}

}  // namespace steptime::sim
