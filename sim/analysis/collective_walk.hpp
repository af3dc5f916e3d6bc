// One channel of a small collective, step by step, for teaching.
#pragma once

#include <bitset>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace steptime::sim {

inline constexpr int max_walked_ranks = 16;

struct CollectiveWalk {
  /// The ranks whose data has been summed into a chunk.
  using Sources = std::bitset<max_walked_ranks>;

  struct Send {
    Peer from;
    Peer to;
    std::vector<int> chunks;
    bool adds;
  };

  struct Step {
    std::vector<Send> sends;
    /// What each rank holds after the step, indexed by peer and then by chunk.
    std::vector<std::vector<Sources>> holdings;
  };

  Operation operation;
  Algorithm algorithm;
  int channels;
  /// The rank of each peer. Any further peers are switches.
  std::vector<Rank> ranks;
  /// The first step has no sends, and shows the starting state.
  std::vector<Step> steps;
};

/// Walks the ring, unless the platform names another algorithm. Throws InputError if there are too many ranks.
CollectiveWalk walk_collective(const Platform& platform, Operation operation);

}  // namespace steptime::sim
