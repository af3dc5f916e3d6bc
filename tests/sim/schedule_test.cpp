#include <map>
#include <numeric>

#include "sim/collectives/binary_trees.hpp"
#include "sim/collectives/channels.hpp"
#include "sim/collectives/reference_executor.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

using Numbers = std::vector<std::uint64_t>;

/// Nodes of uneven sizes, with uneven counts of NICs, that have `ranks` GPUs between them.
Cluster uneven_cluster(int ranks, Dice& dice) {
  Json overrides = Json::array();
  for (int left = ranks; left > 0;) {
    const int gpus = std::min(left, dice.pick({1, 2, 3, 4, 8, 33}).get<int>());
    overrides.push_back({{"nodes", overrides.size()}, {"gpus_per_node", gpus}, {"nics_per_node", dice.between(1, 3)}});
    left -= gpus;
  }
  return platform_of({{"cluster", {{"preset", "dgx-h100"}, {"nodes", overrides.size()}, {"overrides", overrides}}}})
      .cluster;
}

/// Runs every channel on its part of the ranks' buffers, with sends and deliveries held back at random.
void run_collective(const Channels& channels, int block, std::vector<Numbers>& buffers, Dice& dice) {
  for (int index = 0; index < channels.count(); ++index) {
    const Channel channel = channels.channel(index);
    std::vector<ReferenceExecutor::Buffer> inputs(buffers.size(), ReferenceExecutor::Buffer(channel.schedule.chunks));
    const auto for_each_number = [&](auto visit) {
      for (int chunk = 0; chunk < channel.schedule.chunks; ++chunk) {
        const Range places = channel.range_of(chunk, Count{block} * length(buffers));
        for (Peer peer = 0; peer < channel.shape.ranks(); ++peer) {
          for (Count at = 0; at < places.size; ++at)
            visit(peer, chunk, at, buffers[channel.endpoints[peer].device][places.first + at]);
        }
      }
    };
    for_each_number(
        [&](Peer peer, int chunk, std::size_t, std::uint64_t number) { inputs[peer][chunk].push_back(number); });
    ReferenceExecutor executor(channel.schedule, channel.shape, std::move(inputs));
    while (!executor.finished()) executor.advance([&] { return dice.one_in(3); });
    for_each_number([&](Peer peer, int chunk, std::size_t at, std::uint64_t& number) {
      number = executor.buffers()[peer][chunk].at(at);
    });
  }
}

/// What a rank must hold at a place afterwards, if anything.
std::optional<std::uint64_t> right_number(Operation operation, const std::vector<Numbers>& inputs, Rank rank, int place,
                                          int block) {
  const Rank owner = place / block;
  if (operation == Operation::broadcast || operation == Operation::send) return inputs[0][place];
  if (operation == Operation::all_gather) return inputs[owner][place];
  if (operation == Operation::all_to_all) return inputs[owner][rank * block + place % block];
  if (operation == Operation::ring_shift) return inputs[(rank + inputs.size() - 1) % inputs.size()][place];
  if (operation == Operation::reduce_scatter && rank != owner) return std::nullopt;
  std::uint64_t sum = 0;
  for (const Numbers& input : inputs) sum += input[place];
  return sum;
}

int count_wrong_numbers(const Topology& topology, Algorithm algorithm, Operation operation, Dice& dice) {
  const int ranks = topology.cluster().ranks();
  const int block = dice.pick({1, 5, 7}).get<int>();
  std::vector<Numbers> inputs(ranks);
  for (Rank rank = 0; rank < ranks; ++rank) {
    for (int place = 0; place < ranks * block; ++place) inputs[rank].push_back(hash_of(rank, place));
  }
  std::vector<Numbers> outputs = inputs;
  run_collective(Channels(topology, Communicator{"", ranks}.members(0), algorithm, operation), block, outputs, dice);
  int wrong = 0;
  for (Rank rank = 0; rank < ranks; ++rank) {
    for (int place = 0; place < ranks * block; ++place) {
      wrong +=
          right_number(operation, inputs, rank, place, block).value_or(outputs[rank][place]) == outputs[rank][place]
              ? 0
              : 1;
    }
  }
  return wrong;
}

std::map<std::pair<int, int>, int> hops_of(const std::vector<FabricRing>& rings) {
  std::map<std::pair<int, int>, int> uses;
  for (const FabricRing& ring : rings) {
    for (std::size_t hop = 0; hop < ring.size(); ++hop) ++uses[{ring[hop], ring[(hop + 1) % ring.size()]}];
  }
  return uses;
}

}  // namespace

TEST_CASE("Every Schedule gives the right data, on one node and on uneven ones", "[collectives]") {
  const int ranks = GENERATE(range(1, 34));
  const bool on_one_node = GENERATE(true, false);
  Dice dice(ranks);
  const Cluster cluster = on_one_node
                              ? platform_of({{"cluster", {{"gpu", "h100-sxm"}, {"gpus_per_node", ranks}}}}).cluster
                              : uneven_cluster(ranks, dice);
  const Topology topology(cluster);
  for (const std::string_view name : algorithms.names()) {
    const Algorithm algorithm = algorithms.parse(name);
    for (const Operation operation : algorithm->serves) {
      if (nearest_able(algorithm, operation, length(cluster.nodes)) != algorithm) continue;
      if (operation == Operation::send && ranks != 2) continue;
      CAPTURE(ranks, on_one_node, name, operation_name(operation));
      CHECK(count_wrong_numbers(topology, algorithm, operation, dice) == 0);
    }
  }
}

TEST_CASE("The two trees are shallow, and share their children out", "[collectives]") {
  const int nodes = GENERATE(range(1, 70));
  int inner_in_both = 0;
  for (int node = 0; node < nodes; ++node) {
    int children = 0;
    for (const bool second_tree : {false, true}) {
      children += length(tree_neighbours(node, nodes, second_tree).children);
      int depth = 0;
      for (std::optional at = node; (at = tree_neighbours(*at, nodes, second_tree).parent);) ++depth;
      CHECK((1 << depth) < 2 * nodes);
    }
    inner_in_both += children > 2 ? 1 : 0;
  }
  CHECK(inner_in_both <= 1);
}

TEST_CASE("The rings of a mesh load every cable alike", "[collectives]") {
  const int gpus = GENERATE(range(3, 10));
  const auto uses = hops_of(fabric_rings(FabricKind::mesh, std::vector<int>(gpus)));
  CHECK(length(uses) == gpus * (gpus - 1));
  for (const auto& [hop, count] : uses) CHECK(count == 2);
}

TEST_CASE("The rings of a DGX-1 use every link once", "[collectives]") {
  const std::vector<FabricRing> rings = fabric_rings(FabricKind::cube_mesh, {0, 1, 2, 3, 4, 5, 6, 7});
  CHECK(rings.size() == 6);
  for (const auto& [hop, count] : hops_of(rings)) CHECK(count == cube_mesh_links(hop.first, hop.second));
}

}  // namespace steptime::testing
