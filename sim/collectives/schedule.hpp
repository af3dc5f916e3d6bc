// One collective algorithm on one channel, as data: who sends which chunk to whom, and whether it is added or copied.
//
// Every peer has a buffer of `chunks` equal chunks. In a reduce-scatter or an all-gather, chunk c belongs to peer
// c mod ranks. A connection makes its sends in order. A send waits until its sender has finished the earlier phases,
// and until each connection into the sender with the awaited stage has delivered the send `lag` places before it.
#pragma once

#include <functional>
#include <vector>

#include "sim/collectives/collective.hpp"

namespace steptime {

/// The ranks come first, island by island. After them comes one switch for each island.
using Peer = int;

inline constexpr int no_stage = -1;
inline constexpr int most_stages = 4;

struct Connection {
  Peer from = 0;
  Peer to = 0;
  int phase = 0;

  int sends = 1;
  /// Send i carries `width` chunks, from (first_chunk + i * chunk_step) mod chunks on.
  int first_chunk = 0;
  int chunk_step = 0;
  int width = 1;
  /// The receiver adds this many sends to what it has, and copies the rest over it.
  int adding = 0;

  int stage = 0;
  int awaited_stage = no_stage;
  /// One in a ring, whose first send needs nothing; zero in a pipeline.
  int lag = 0;

  Count volume() const { return Count{sends} * width; }
  int chunk(int send, int chunks) const {
    return static_cast<int>(((first_chunk + Count{send} * chunk_step) % chunks + chunks) % chunks);
  }
};

/// All that an algorithm needs to know of a call.
struct Shape {
  Operation operation = Operation::all_reduce;
  /// The first peer of each island (ranks that share a fabric), and then the count of ranks.
  std::vector<Peer> island_starts;
  Peer root = 0;
  /// How many pieces a pipeline cuts its data into. It multiplies chunks and sends, and changes nothing else.
  int slices = 1;

  int ranks() const { return island_starts.back(); }
  int islands() const { return length(island_starts) - 1; }
  int peers() const { return ranks() + islands(); }
};

struct Schedule {
  int chunks = 1;
  int phases = 1;
  /// Appends a peer's outgoing connections. Nothing is stored for all peers.
  std::function<void(Peer, std::vector<Connection>&)> connections_from;
};

}  // namespace steptime
