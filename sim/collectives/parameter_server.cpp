#include "sim/collectives/algorithms.hpp"

namespace steptime {

Schedule parameter_server_schedule(const Shape& shape) {
  enum Phase { push, pull, server_phases };
  const int ranks = shape.ranks();
  const auto connect = [ranks, operation = shape.operation, root = shape.root](Peer peer,
                                                                               std::vector<Connection>& out) {
    const auto add = [&](Peer from, Peer to, Phase phase, std::optional<Peer> only_chunk, bool adds) {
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

}  // namespace steptime
