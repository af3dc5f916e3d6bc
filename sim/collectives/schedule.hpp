// One collective algorithm on one channel, as data: who sends which chunk to whom, and whether it is added or copied.
//
// Every peer has a buffer of `chunks` equal chunks; a switch's starts as zeros. In a reduce-scatter or an all-gather,
// chunk c belongs to peer c. A connection takes its steps in order. A step waits until the sender has finished its
// earlier phases, and until each connection into the sender with the awaited stage has delivered the step `lag` before.
//
// An executor may split every chunk into slices, and send each slice of a step as soon as its own inputs have arrived.
// That is what makes a pipeline, and a Schedule need not know of it.
//
// Only the head and the tail of an NVLink domain may talk to other domains. The connections inside a domain may depend
// only on its size, on the root's place in it, and on the connections that enter and leave it, their chunks aside. So
// one domain can be timed for all that are like it.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "sim/collectives/collective.hpp"

namespace steptime::sim {

/// The number of a rank or a switch on one channel. The ranks come first, ordered by NVLink domain. After them comes
/// one switch for each NVLink domain.
using Peer = int;

inline constexpr int no_stage = -1;
inline constexpr int max_stages = 4;

struct Connection {
  Peer from = 0;
  Peer to = 0;
  int phase = 0;

  int steps = 1;
  /// Step i carries `width` chunks that are `spacing` apart, from (first_chunk - i) mod chunks on.
  int first_chunk = 0;
  int width = 1;
  int spacing = 1;
  /// The receiver adds the first `adding` steps to its buffer, and the later steps overwrite it.
  int adding = 0;
  /// A chunk lands this many places on from where it left.
  int shift = 0;
  /// The sender's chunk becomes zero, because its sum will come back to be added.
  bool gives_away = false;

  int stage = 0;
  int awaited_stage = no_stage;
  /// Step i waits for step i - lag of the awaited stage. The lag is 1 in a ring, whose first step needs nothing, and 0
  /// in a pipeline.
  int lag = 0;

  Count volume() const { return Count{steps} * width; }
  int chunk(int step, int position, int chunks) const {
    return ((first_chunk - step + position * spacing) % chunks + chunks) % chunks;
  }
};

/// All that an algorithm needs to know of a call.
struct Shape {
  Operation operation = Operation::all_reduce;
  /// The first peer, or head, of each NVLink domain (ranks that share a fabric). A last entry holds the count of ranks.
  std::vector<Peer> domain_starts;
  Peer root = 0;
  /// Which of the two trees this channel uses.
  bool second_tree = false;

  int ranks() const { return domain_starts.back(); }
  int nvlink_domains() const { return length(domain_starts) - 1; }
  int peers() const { return ranks() + nvlink_domains(); }
  Peer head(int nvlink_domain) const { return domain_starts[nvlink_domain]; }
  Peer tail(int nvlink_domain) const { return domain_starts[nvlink_domain + 1] - 1; }
  Peer switch_of(int nvlink_domain) const { return ranks() + nvlink_domain; }
  int domain_of(Peer peer) const {
    if (peer >= ranks()) return peer - ranks();
    return static_cast<int>(std::ranges::upper_bound(domain_starts, peer) - domain_starts.begin()) - 1;
  }
};

struct Schedule {
  int chunks = 1;
  int phases = 1;
  /// If false, steps read the input, and write to a separate output that starts as a copy of it.
  bool in_place = true;
  /// Whether the connections are one chunk from each rank to every other, all at once. They can then be counted.
  bool is_complete = false;
  /// Appends a peer's outgoing connections. They are made on demand, and never stored for all peers.
  std::function<void(Peer, std::vector<Connection>&)> connections_from;
};

}  // namespace steptime::sim
