// NVLS across NVLink domains, whose heads are joined by the two trees. It is the same Schedule, under the name and the
// costs that NCCL gives it there.
#include "sim/collectives/algorithms.hpp"

namespace steptime::sim {

Algorithm nvls_tree_algorithm() {
  static const AlgorithmTraits traits{.name = "nvls-tree",
                                      .schedule = nvls_algorithm()->schedule,
                                      .spread = Spread::heads,
                                      .serves = {Operation::all_reduce},
                                      .multicasts = true,
                                      .climbs_trees = true};
  return Algorithm(traits);
}

}  // namespace steptime::sim
