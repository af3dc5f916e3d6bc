// Every rank talks only to the root, whose link therefore carries (N - 1) S each way.
// It is the textbook's foil to the ring: one server, and no sharding of it.
#include "sim/collectives/algorithms.hpp"

namespace steptime::sim {
namespace {

Schedule parameter_server_schedule(const Shape& shape) {
  enum ServerPhase { push, pull, server_phases };
  const int ranks = shape.ranks();
  const auto connect = [ranks, operation = shape.operation, root = shape.root](Peer peer,
                                                                               std::vector<Connection>& out) {
    const auto add = [&](Peer from, Peer to, ServerPhase phase, std::optional<Peer> only_chunk, bool adds) {
      out.push_back({.from = from,
                     .to = to,
                     .phase = phase,
                     .first_chunk = only_chunk.value_or(0),
                     .width = only_chunk ? 1 : ranks,
                     .adding = adds ? 1 : 0});
    };
    const bool gathers = operation == Operation::all_gather;
    if (peer < ranks && peer != root && operation != Operation::broadcast) {
      add(peer, root, push, gathers ? std::optional(peer) : std::nullopt, !gathers);
    }
    for (Peer worker = 0; peer == root && worker < ranks; ++worker) {
      if (worker != root)
        add(root, worker, pull, operation == Operation::reduce_scatter ? std::optional(worker) : std::nullopt, false);
    }
  };
  return {.chunks = ranks, .phases = server_phases, .connections_from = connect};
}

}  // namespace

Algorithm parameter_server_algorithm() {
  using enum Operation;
  static const AlgorithmTraits traits{.name = "parameter-server",
                                      .schedule = parameter_server_schedule,
                                      .spread = Spread::pairs,
                                      .serves = {all_reduce, all_gather, reduce_scatter, broadcast}};
  return Algorithm(traits);
}

}  // namespace steptime::sim
