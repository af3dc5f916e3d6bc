// Ranks swap halves of what they are summing, and then halves of that, for log2 N phases; gathering is the reverse
// (Thakur, Rabenseifner and Gropp, 2005). Neighbours swap the most. Any N works, since the halves may differ by one.
#include <bit>

#include "sim/collectives/algorithms.hpp"

namespace steptime::sim {
namespace {

/// In round r, the ranks that agree in their lowest r bits split by the next bit. Each side is to sum the chunks that
/// its members own, so a rank hands the other side's chunks to its neighbour there.
std::optional<Connection> halving_step(Peer peer, int round, int ranks) {
  const int distance = 1 << round;
  const int first_opposite = (peer ^ distance) % (2 * distance);
  if (first_opposite >= ranks) return std::nullopt;
  const Peer partner = (peer ^ distance) < ranks ? peer ^ distance : peer - distance;
  return Connection{.from = peer,
                    .to = partner,
                    .first_chunk = first_opposite,
                    .width = static_cast<int>(divide_up(ranks - first_opposite, Count{2} * distance)),
                    .spacing = 2 * distance,
                    .adding = 1};
}

/// Gathering sends back along each connection that summing received on.
void append_doubling_steps(Peer peer, int round, int ranks, int phase, std::vector<Connection>& out) {
  for (const Peer other : {peer - (1 << round), peer + (1 << round)}) {
    std::optional<Connection> step = other >= 0 && other < ranks ? halving_step(other, round, ranks) : std::nullopt;
    if (!step || step->to != peer) continue;
    std::swap(step->from, step->to);
    step->adding = 0;
    step->phase = phase;
    out.push_back(*step);
  }
}

Schedule halving_doubling_schedule(const Shape& shape) {
  const int ranks = shape.ranks();
  const int rounds = static_cast<int>(std::bit_width(static_cast<unsigned>(ranks - 1)));
  const int halvings = shape.operation == Operation::all_gather ? 0 : rounds;
  const int phases = halvings + (shape.operation == Operation::reduce_scatter ? 0 : rounds);
  return {.chunks = ranks, .phases = phases, .connections_from = [=](Peer peer, auto& out) {
            for (int phase = 0; phase < phases && peer < ranks; ++phase) {
              if (phase >= halvings) {
                append_doubling_steps(peer, phases - 1 - phase, ranks, phase, out);
              } else if (std::optional<Connection> step = halving_step(peer, phase, ranks)) {
                step->phase = phase;
                out.push_back(*step);
              }
            }
          }};
}

}  // namespace

Algorithm halving_doubling_algorithm() {
  using enum Operation;
  static const AlgorithmTraits traits{.name = "halving-doubling",
                                      .schedule = halving_doubling_schedule,
                                      .spread = Spread::pairs,
                                      .serves = {all_reduce, all_gather, reduce_scatter}};
  return Algorithm(traits);
}

}  // namespace steptime::sim
