// N - 1 steps of S / N to reduce-scatter or all-gather, and both for an all-reduce (Patarasuk and Yuan, 2009).
// A broadcast is a pipeline along the ring, and a send is that pipeline with one connection.
#include "sim/collectives/algorithms.hpp"

namespace steptime::sim {
namespace {

Schedule ring_schedule(const Shape& shape) {
  const int ranks = shape.ranks();
  const bool is_chain = has_root(shape.operation);
  return {.chunks = is_chain ? 1 : ranks,
          .connections_from = [=, operation = shape.operation, root = shape.root](Peer peer, auto& out) {
            const Peer next = (peer + 1) % ranks;
            if (peer >= ranks || next == (is_chain ? root : peer)) return;
            Connection connection = is_chain ? Connection{.awaited_stage = 0} : ring_connection(operation, peer, ranks);
            connection.from = peer;
            connection.to = next;
            out.push_back(connection);
          }};
}

}  // namespace

Connection ring_connection(Operation operation, int member, int members) {
  const int adding = operation == Operation::all_gather ? 0 : members - 1;
  const int copying = operation == Operation::reduce_scatter ? 0 : members - 1;
  // A chunk sets out just after its owner, gathers a share from each member, and is whole on coming home.
  return {.steps = adding + copying, .first_chunk = member + adding, .adding = adding, .awaited_stage = 0, .lag = 1};
}

Algorithm ring_algorithm() {
  using enum Operation;
  static const AlgorithmTraits traits{.name = "ring",
                                      .schedule = ring_schedule,
                                      .spread = Spread::rings,
                                      .serves = {all_reduce, all_gather, reduce_scatter, broadcast, send}};
  return Algorithm(traits);
}

}  // namespace steptime::sim
