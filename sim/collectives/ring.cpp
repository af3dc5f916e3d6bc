#include "sim/collectives/algorithms.hpp"

namespace steptime {
namespace {

Schedule chain_broadcast(const Shape& shape) {
  return {.chunks = shape.slices,
          .connections_from = [ranks = shape.ranks(), root = shape.root, slices = shape.slices](Peer peer, auto& out) {
            const Peer next = (peer + 1) % ranks;
            if (peer >= ranks || next == root) return;
            out.push_back({.from = peer, .to = next, .sends = slices, .chunk_step = 1, .awaited_stage = 0});
          }};
}

}  // namespace

Schedule ring_schedule(const Shape& shape) {
  if (shape.operation == Operation::broadcast) return chain_broadcast(shape);
  const int ranks = shape.ranks();
  const int adding = shape.operation == Operation::all_gather ? 0 : ranks - 1;
  const int copying = shape.operation == Operation::reduce_scatter ? 0 : ranks - 1;
  return {.chunks = ranks, .connections_from = [=](Peer peer, auto& out) {
            if (peer >= ranks || ranks == 1) return;
            // A chunk sets out just after its owner, gathers a share from each rank, and is whole on coming home.
            out.push_back({.from = peer,
                           .to = (peer + 1) % ranks,
                           .sends = adding + copying,
                           .first_chunk = peer + adding,
                           .chunk_step = -1,
                           .adding = adding,
                           .awaited_stage = 0,
                           .lag = 1});
          }};
}

}  // namespace steptime
