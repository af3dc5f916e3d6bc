#include <map>

#include "sim/collectives/algorithms.hpp"
#include "sim/collectives/fabric_rings.hpp"
#include "tests/support.hpp"
#include "topologies/wiring.hpp"

namespace steptime::testing {
namespace {

using Buffers = std::vector<std::vector<std::uint64_t>>;

std::uint64_t first_value(Peer peer, int chunk) { return hash_of(peer, chunk); }

/// Runs a Schedule on numbers, making sends and deliveries in a random order that its rules allow.
class Rehearsal {
 public:
  Rehearsal(const Schedule& schedule, const Shape& shape) : schedule_(schedule), buffers_(shape.peers()) {
    std::vector<Connection> connections;
    for (Peer peer = 0; peer < shape.peers(); ++peer) {
      schedule.connections_from(peer, connections);
      for (int chunk = 0; chunk < schedule.chunks; ++chunk)
        buffers_[peer].push_back(peer < shape.ranks() ? first_value(peer, chunk) : 0);
    }
    touching_.resize(shape.peers());
    for (const Connection& connection : connections) {
      for (const Peer end : {connection.from, connection.to}) touching_[end].push_back(length(lines_));
      lines_.push_back({connection});
    }
  }

  Buffers run(Dice& dice) {
    for (bool unfinished = true; unfinished;) {
      unfinished = false;
      bool can_move = false;
      for (Line& line : lines_) {
        const bool can_send = may_send(line);
        const bool can_deliver = line.delivered < length(line.sent);
        can_move = can_move || can_send || can_deliver;
        if (can_send && !dice.one_in(3)) send(line);
        if (can_deliver && !dice.one_in(3)) deliver(line);
        unfinished = unfinished || line.delivered < line.connection.sends;
      }
      if (unfinished && !can_move) FAIL("the schedule deadlocks");
    }
    return buffers_;
  }

 private:
  struct Line {
    Connection connection;
    Buffers sent;
    int delivered = 0;
  };

  bool may_send(const Line& line) const {
    const Connection& own = line.connection;
    if (length(line.sent) == own.sends) return false;
    return std::ranges::all_of(touching_[own.from], [&](int index) {
      const Line& other = lines_[index];
      const bool incoming = other.connection.to == own.from;
      if (other.connection.phase < own.phase)
        return (incoming ? other.delivered : length(other.sent)) == other.connection.sends;
      const bool awaited =
          incoming && other.connection.phase == own.phase && other.connection.stage == own.awaited_stage;
      return !awaited || other.delivered > length(line.sent) - own.lag;
    });
  }

  void send(Line& line) {
    const auto first =
        buffers_[line.connection.from].begin() + line.connection.chunk(length(line.sent), schedule_.chunks);
    line.sent.emplace_back(first, first + line.connection.width);
  }

  void deliver(Line& line) {
    const Connection& connection = line.connection;
    const int send = line.delivered++;
    for (int offset = 0; offset < connection.width; ++offset) {
      std::uint64_t& value = buffers_[connection.to].at(connection.chunk(send, schedule_.chunks) + offset);
      value = line.sent[send][offset] + (send < connection.adding ? value : 0);
    }
  }

  const Schedule& schedule_;
  Buffers buffers_;
  std::vector<Line> lines_;
  std::vector<std::vector<int>> touching_;
};

/// What a peer must hold in a chunk afterwards, if anything.
std::optional<std::uint64_t> right_value(const Shape& shape, Peer peer, int chunk) {
  const Peer owner = chunk % shape.ranks();
  if (shape.operation == Operation::broadcast) return first_value(shape.root, chunk);
  if (shape.operation == Operation::all_gather) return first_value(owner, chunk);
  if (shape.operation == Operation::reduce_scatter && peer != owner) return std::nullopt;
  std::uint64_t sum = 0;
  for (Peer each = 0; each < shape.ranks(); ++each) sum += first_value(each, chunk);
  return sum;
}

std::map<std::pair<int, int>, int> hops_of(const std::vector<FabricRing>& rings) {
  std::map<std::pair<int, int>, int> uses;
  for (const FabricRing& ring : rings) {
    for (std::size_t hop = 0; hop < ring.size(); ++hop) ++uses[{ring[hop], ring[(hop + 1) % ring.size()]}];
  }
  return uses;
}

}  // namespace

TEST_CASE("Every Schedule gives the right data", "[collectives]") {
  const int ranks = GENERATE(range(1, 34));
  const auto operation =
      GENERATE(Operation::all_reduce, Operation::all_gather, Operation::reduce_scatter, Operation::broadcast);
  Dice dice(ranks);
  const Shape shape{operation, {0, ranks}, dice.between(0, ranks - 1), dice.between(1, 3)};
  const Schedule schedule = make_schedule(Algorithm::ring, shape);
  const Buffers buffers = Rehearsal(schedule, shape).run(dice);
  int wrong = 0;
  for (Peer peer = 0; peer < ranks; ++peer) {
    for (int chunk = 0; chunk < schedule.chunks; ++chunk) {
      wrong += right_value(shape, peer, chunk).value_or(buffers[peer][chunk]) == buffers[peer][chunk] ? 0 : 1;
    }
  }
  CAPTURE(ranks, operations.name(operation));
  CHECK(wrong == 0);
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

TEST_CASE("A communicator's groups hold every rank once", "[collectives]") {
  const Communicator communicator{"", 3, 2};
  CHECK(communicator.members(3) == std::vector{7, 9, 11});
  for (int group = 0; group < 4; ++group) {
    for (const Rank rank : communicator.members(group)) CHECK(communicator.group_of(rank) == group);
  }
}

}  // namespace steptime::testing
