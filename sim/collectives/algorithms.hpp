// The collective algorithms. Each is a file algorithms/NAME.cpp that defines NAME_algorithm(), and opens with its costs
// and source. There, N is the count of ranks and S the size.
#pragma once

#include "core/plugin.hpp"
#include "sim/collectives/schedule.hpp"

namespace steptime::sim {

/// What an algorithm's channels spread their load over.
enum class Spread {
  rings,  ///< Each NVLink domain's NICs, and the rings of its fabric.
  trees,  ///< The same, and both trees.
  heads,  ///< The same, or on one NVLink domain all of its GPUs.
  pairs   ///< Each GPU's own NICs. Peers are in the order of their ranks.
};

struct AlgorithmTraits {
  std::string_view name;
  Schedule (*schedule)(const Shape&);
  Spread spread;
  std::vector<Operation> serves;
  /// On fewer, a ring runs in its place.
  int min_domains = 1;
  /// The fabric's switch adds and copies.
  bool multicasts = false;
  /// It has the efficiencies that are measured for trees.
  bool climbs_trees = false;
};

class Algorithm {
 public:
  /// The ring.
  Algorithm();
  /// Keeps a reference to `traits`.
  explicit Algorithm(const AlgorithmTraits& traits) : traits_(&traits) {}

  const AlgorithmTraits* operator->() const { return traits_; }
  bool operator==(const Algorithm&) const = default;
  std::strong_ordering operator<=>(const Algorithm& other) const { return traits_->name.compare(other->name) <=> 0; }

 private:
  const AlgorithmTraits* traits_;
};

// Those that NCCL chooses among.
Algorithm ring_algorithm();
Algorithm tree_algorithm();
Algorithm nvls_algorithm();
Algorithm nvls_tree_algorithm();
Algorithm direct_algorithm();

using AlgorithmSource = Algorithm();
Plugins<AlgorithmSource> algorithm_plugins();

/// Reads names as a Vocabulary does.
inline constexpr struct AlgorithmNames {
  std::string_view what = "algorithm";

  Names names() const { return names_of(algorithm_plugins()); }
  Algorithm parse(std::string_view word) const { return find_plugin(algorithm_plugins(), what, word)(); }
} algorithms;

/// What runs when `wanted` is asked for: itself, or the nearest thing that suits the operation and the group.
Algorithm nearest_able(Algorithm wanted, Operation operation, int nvlink_domains);

/// One member's connection in a ring of `members`, before it is given its ends.
Connection ring_connection(Operation operation, int member, int members);

}  // namespace steptime::sim
