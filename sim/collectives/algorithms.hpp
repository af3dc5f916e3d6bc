// The collective algorithms. Each is a file algorithms/NAME.cpp that defines NAME_algorithm(), and opens with its costs
// and source. There, N is the count of ranks and S the size.
#pragma once

#include "core/plugin.hpp"
#include "sim/collectives/schedule.hpp"

namespace steptime::sim {

/// What an algorithm's channels spread their load over.
enum class Spread {
  rings,  ///< Each NVLink domain's NICs, and the rings of its fabric.
  trees,  ///< The same NICs and rings, and both trees.
  heads,  ///< As `trees`, but a group within one NVLink domain spreads over all of its GPUs.
  pairs   ///< Each GPU's own NICs. Peers are in the order of their ranks.
};

struct AlgorithmTraits {
  std::string_view name;
  Schedule (*schedule)(const Shape&);
  Spread spread;
  std::vector<Operation> serves;
  /// The min number of NVLink domains that the algorithm needs. On fewer, a ring runs in its place.
  int min_domains = 1;
  /// Whether the fabric's switch reduces and multicasts, as in NVLS.
  bool multicasts = false;
  /// Whether the efficiencies that are measured for trees apply to the algorithm.
  bool climbs_trees = false;
};

class Algorithm {
 public:
  /// The default algorithm is the ring.
  Algorithm();
  /// Keeps a reference to `traits`.
  explicit Algorithm(const AlgorithmTraits& traits) : traits_(&traits) {}

  const AlgorithmTraits* operator->() const { return traits_; }
  bool operator==(const Algorithm&) const = default;
  std::strong_ordering operator<=>(const Algorithm& other) const { return traits_->name.compare(other->name) <=> 0; }

 private:
  const AlgorithmTraits* traits_;
};

// The algorithms that NCCL chooses among.
Algorithm ring_algorithm();
Algorithm tree_algorithm();
Algorithm nvls_algorithm();
Algorithm nvls_tree_algorithm();
Algorithm direct_algorithm();

using AlgorithmSource = Algorithm();
Plugins<AlgorithmSource> algorithm_plugins();

/// Lists and parses the algorithms' names, with the interface of a Vocabulary.
inline constexpr struct AlgorithmNames {
  std::string_view what = "algorithm";

  Names names() const { return names_of(algorithm_plugins()); }
  Algorithm parse(std::string_view word) const { return find_plugin(algorithm_plugins(), what, word)(); }
} algorithms;

/// Returns `wanted` if it suits the operation and the group, and otherwise the nearest algorithm that does.
Algorithm nearest_able(Algorithm wanted, Operation operation, int nvlink_domains);

/// Returns one member's connection in a ring of `members`. The caller fills in `from` and `to`.
Connection ring_connection(Operation operation, int member, int members);

}  // namespace steptime::sim
