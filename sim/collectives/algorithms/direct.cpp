// An all-to-all, or a send to the next rank, with every message sent at once.
// A rank sends (N - 1) S / N, or S, in one step. NCCL too expands these into sends and receives (src/enqueue.cc).
#include "sim/collectives/algorithms.hpp"

namespace steptime::sim {
namespace {

Schedule direct_schedule(const Shape& shape) {
  const int ranks = shape.ranks();
  const bool to_all = shape.operation == Operation::all_to_all;
  return {.chunks = to_all ? ranks : 1,
          .in_place = false,
          .is_complete = to_all,
          .connections_from = [=](Peer peer, auto& out) {
            for (int distance = 1; peer < ranks && distance < (to_all ? ranks : std::min(ranks, 2)); ++distance) {
              const Peer other = (peer + distance) % ranks;
              out.push_back(
                  {.from = peer, .to = other, .first_chunk = to_all ? other : 0, .shift = to_all ? peer - other : 0});
            }
          }};
}

}  // namespace

Algorithm direct_algorithm() {
  using enum Operation;
  static const AlgorithmTraits traits{
      .name = "direct", .schedule = direct_schedule, .spread = Spread::pairs, .serves = {all_to_all, ring_shift}};
  return Algorithm(traits);
}

}  // namespace steptime::sim
