#include "sim/memory/communicator_memory.hpp"

#include <algorithm>
#include <set>

namespace steptime::sim {
namespace {

constexpr Count nvlink_channels = 24;
constexpr Count other_channels = 4;
constexpr Count channels_per_peer = 32;
constexpr Count max_connections = 256;

/// Returns how many ranks of the communicator's first group share an NVLink domain with its first member.
Count nvlink_peers(const Communicator& communicator, const topologies::Cluster& cluster) {
  if (cluster.fabric.is_pcie()) return 0;
  const int domain = cluster.nodes.front().gpus * cluster.fabric.nodes_per_domain;
  const Rank first = communicator.first_member() / domain * domain;
  Count members = 0;
  for (Rank rank = first; rank < first + domain; ++rank) members += communicator.has(0, rank) ? 1 : 0;
  return members - 1;
}

}  // namespace

Bytes communicator_memory(const Program& program, const std::vector<Communicator>& communicators,
                          const topologies::Cluster& cluster, const LibraryBuffers& buffers) {
  std::map<int, std::set<Operation>> operations_of;
  for (const Task& task : program.tasks.distinct()) {
    if (const std::optional<Collective> call = task.call()) operations_of[call->communicator].insert(call->operation);
  }
  Bytes total;
  for (const auto& [number, used] : operations_of) {
    const Communicator& communicator = communicators[number];
    const Count peers = nvlink_peers(communicator, cluster);
    if (used.contains(Operation::send)) {
      total += buffers.connection * (peers > 0 ? channels_per_peer : other_channels) / 2;
      continue;
    }
    total += (communicator.size() == 2 ? buffers.pair : buffers.group) *
             (peers > 0 ? nvlink_channels : other_channels) / nvlink_channels;
    if (used.contains(Operation::all_to_all) && !communicator.own_kernels)
      total += buffers.connection * std::min(peers * channels_per_peer, max_connections);
  }
  return total;
}

}  // namespace steptime::sim
