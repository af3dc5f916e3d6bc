// The collective algorithms. N is the count of ranks and S the size.
#pragma once

#include "sim/collectives/schedule.hpp"

namespace steptime {

/// N - 1 steps of S / N to reduce-scatter or all-gather, and both for an all-reduce (Patarasuk and Yuan, 2009).
/// A broadcast is a pipeline along the ring.
Schedule ring_schedule(const Shape& shape);
/// One member's connection in such a ring of `members`, before it is given its ends.
Connection ring_connection(Operation operation, int member, int members);

/// Sums run up a chain inside each island and then up a binary tree of islands, and the result runs back down. Half the
/// channels use a second tree, in which the first one's leaves are the inner nodes, so an island sends 2 S (NCCL 2.4).
Schedule tree_schedule(const Shape& shape);

/// The NVSwitch adds and multicasts, so a GPU sends S (1 + 1 / N) where a ring sends nearly 2 S. Between islands, the
/// heads use the same two trees.
Schedule nvls_schedule(const Shape& shape);

/// Ranks swap halves of what they are summing, and then halves of that, for log2 N phases; gathering is the reverse
/// (Thakur, Rabenseifner and Gropp, 2005). Neighbours swap the most. Any N works, since the halves may differ by one.
Schedule halving_doubling_schedule(const Shape& shape);

/// Each island sums onto its head, the heads all-reduce in a ring, and each passes the result round its island.
Schedule hierarchical_schedule(const Shape& shape);

/// Every rank talks only to the root, whose link therefore carries (N - 1) S each way.
Schedule parameter_server_schedule(const Shape& shape);

/// An all-to-all, or a send to the next rank, with every message sent at once.
Schedule direct_schedule(const Shape& shape);

enum class Algorithm { ring, tree, nvls, nvls_tree, halving_doubling, hierarchical, parameter_server, direct };
inline constexpr auto algorithms = vocabulary<Algorithm>(
    "algorithm", "ring", "tree", "nvls", "nvls-tree", "halving-doubling", "hierarchical", "parameter-server", "direct");

constexpr bool multicasts(Algorithm algorithm) {
  return algorithm == Algorithm::nvls || algorithm == Algorithm::nvls_tree;
}

/// What an algorithm's channels spread their load over.
enum class Spread {
  rings,  ///< Each island's NICs, and the rings of its fabric.
  trees,  ///< The same, and both trees.
  heads,  ///< The same, or on one island all of its GPUs.
  pairs   ///< Each GPU's own NICs. Peers are in the order of their ranks.
};

struct AlgorithmTraits {
  Schedule (*schedule)(const Shape&);
  Spread spread;
  std::vector<Operation> serves;
};

AlgorithmTraits traits_of(Algorithm algorithm);

/// What runs when `wanted` is asked for: itself, or the nearest thing that suits the operation and the group.
Algorithm nearest_able(Algorithm wanted, Operation operation, int islands);

}  // namespace steptime
