#include "sim/collectives/channels.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

namespace steptime {
namespace {

/// NCCL's own limit.
constexpr int most_channels = 64;

}  // namespace

Channels::Channels(const Topology& topology, const std::vector<Rank>& members) : root_(members.front()) {
  std::unordered_map<int, int> position_of_island;
  for (const Rank rank : members) {
    const auto [entry, is_new] = position_of_island.try_emplace(topology.node_of(rank).island, length(islands_));
    if (is_new) islands_.emplace_back();
    islands_[entry->second].members.push_back(rank);
  }

  std::map<std::vector<int>, std::shared_ptr<const std::vector<FabricRing>>> known_rings;
  for (Island& island : islands_) {
    std::vector<int> gpus;
    for (const Rank rank : island.members) {
      for (const DeviceId nic : islands_.size() > 1 ? topology.nics_near(rank) : std::vector<DeviceId>()) {
        if (island.ports.empty() || island.ports.back().nic != nic) island.ports.push_back({nic, length(gpus)});
      }
      gpus.push_back(topology.device(rank).index);
    }
    if (island.ports.empty()) island.ports.push_back({});
    auto& rings = known_rings[gpus];
    if (!rings) rings = std::make_shared<std::vector<FabricRing>>(fabric_rings(topology.cluster().fabric.kind, gpus));
    island.rings = rings;
    count_ = std::min(most_channels, std::lcm(count_, std::lcm(length(*rings), length(island.ports))));
  }
}

Channel Channels::channel(int index, Operation operation, int slices) const {
  Channel channel{.shape = {.operation = operation, .island_starts = {0}, .slices = slices}};
  for (const Island& island : islands_) {
    const Port& port = island.ports[index % island.ports.size()];
    const FabricRing& ring = (*island.rings)[index % island.rings->size()];
    const std::size_t entry = std::ranges::find(ring, port.member) - ring.begin();
    for (std::size_t step = 0; step < ring.size(); ++step) {
      const Rank rank = island.members[ring[(entry + step) % ring.size()]];
      if (rank == root_) channel.shape.root = length(channel.endpoints);
      channel.endpoints.push_back({rank, port.nic});
    }
    channel.shape.island_starts.push_back(length(channel.endpoints));
  }
  return channel;
}

}  // namespace steptime
