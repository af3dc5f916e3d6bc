#include "sim/analysis/collective_walk.hpp"

#include <fmt/format.h>

#include "sim/collectives/channels.hpp"
#include "sim/collectives/reference_executor.hpp"

namespace steptime::sim {
namespace {

/// Each rank's data is one bit, so a sum shows who is in it.
std::vector<ReferenceExecutor::Buffer> first_buffers(const Channel& channel) {
  const Shape& shape = channel.shape;
  std::vector<ReferenceExecutor::Buffer> buffers(shape.ranks());
  for (Peer peer = 0; peer < shape.ranks(); ++peer) {
    for (int chunk = 0; chunk < channel.schedule.chunks; ++chunk) {
      const bool is_empty = (shape.operation == Operation::all_gather && chunk != peer) ||
                            (shape.operation == Operation::broadcast && peer != shape.root);
      buffers[peer].push_back({is_empty ? 0 : std::uint64_t{1} << channel.endpoints[peer].device});
    }
  }
  return buffers;
}

CollectiveWalk::Step describe_step(const std::vector<ReferenceExecutor::Message>& messages,
                                   const ReferenceExecutor& executor, const Channel& channel) {
  CollectiveWalk::Step step;
  for (const auto& [connection, number] : messages) {
    CollectiveWalk::Send send{
        .from = connection.from, .to = connection.to, .chunks = {}, .adds = number < connection.adding};
    for (int position = 0; position < connection.width; ++position)
      send.chunks.push_back(connection.chunk(number, position, channel.schedule.chunks));
    step.sends.push_back(std::move(send));
  }
  for (Peer peer = 0; peer < channel.shape.ranks(); ++peer) {
    auto& holding = step.holdings.emplace_back();
    for (const ReferenceExecutor::Chunk& chunk : executor.buffers()[peer]) holding.emplace_back(chunk.front());
  }
  return step;
}

}  // namespace

CollectiveWalk walk_collective(const Platform& platform, Operation operation) {
  const int ranks = platform.cluster.ranks();
  if (ranks > max_walked_ranks) {
    throw InputError(
        fmt::format("--steps shows at most {} ranks, and this cluster has {}; add --set cluster.nodes=1 --set "
                    "cluster.gpus_per_node=4",
                    max_walked_ranks, grouped_count(ranks)));
  }
  const topologies::Topology topology(platform.cluster);
  const std::vector<Rank> members = Communicator{"", ranks}.members(0);
  const Algorithm algorithm = nearest_able(platform.collectives.algorithm.value_or(ring_algorithm()), operation,
                                           NvlinkDomains(topology, members).count());
  const Channels channels(topology, members, algorithm, operation);
  const Channel channel = channels.channel(0);

  CollectiveWalk walk{operation, algorithm, channels.count()};
  for (Peer peer = 0; peer < ranks; ++peer) walk.ranks.push_back(channel.endpoints[peer].device);
  ReferenceExecutor executor(channel.schedule, channel.shape, first_buffers(channel));
  walk.steps.push_back(describe_step({}, executor, channel));
  while (!executor.finished()) walk.steps.push_back(describe_step(executor.advance(), executor, channel));
  return walk;
}

}  // namespace steptime::sim
