// Each island sums onto its head, the heads all-reduce in a ring, and each passes the result round its island.
// Over M islands, a head sends 2 (M - 1) S / M on the network, as in any ring (Patarasuk and Yuan, 2009).
#include "sim/collectives/algorithms.hpp"

namespace steptime {
namespace {

enum Phase { sum_inside, between_islands, share_inside, phase_count };

void connect_in_hierarchy(const Shape& shape, Peer peer, std::vector<Connection>& out) {
  const int island = shape.island_of(peer);
  const int islands = shape.islands();
  const Peer head = shape.head(island);
  const Peer next = peer == shape.tail(island) ? head : peer + 1;
  if (peer != head) {
    out.push_back({.from = peer, .to = next, .phase = sum_inside, .width = islands, .adding = 1, .awaited_stage = 0});
  } else if (islands > 1) {
    Connection& connection = out.emplace_back(ring_connection(Operation::all_reduce, island, islands));
    connection.from = head;
    connection.to = shape.head((island + 1) % islands);
    connection.phase = between_islands;
  }
  if (next != head)
    out.push_back({.from = peer, .to = next, .phase = share_inside, .width = islands, .awaited_stage = 0});
}

Schedule hierarchical_schedule(const Shape& shape) {
  return {.chunks = shape.islands(), .phases = phase_count, .connections_from = [shape](Peer peer, auto& out) {
            if (peer < shape.ranks()) connect_in_hierarchy(shape, peer, out);
          }};
}

}  // namespace

Algorithm hierarchical_algorithm() {
  using enum Operation;
  static const AlgorithmTraits traits{.name = "hierarchical",
                                      .schedule = hierarchical_schedule,
                                      .spread = Spread::rings,
                                      .serves = {all_reduce},
                                      .fewest_islands = 2};
  return Algorithm(traits);
}

}  // namespace steptime
