#include "sim/collectives/algorithms.hpp"

namespace steptime::sim {

Algorithm::Algorithm() : Algorithm(ring_algorithm()) {}

Algorithm nearest_able(Algorithm wanted, Operation operation, int nvlink_domains) {
  if (wanted == nvls_algorithm() || wanted == nvls_tree_algorithm())
    wanted = nvlink_domains > 1 ? nvls_tree_algorithm() : nvls_algorithm();
  for (const Algorithm algorithm : {wanted, ring_algorithm()}) {
    if (nvlink_domains >= algorithm->min_domains && std::ranges::count(algorithm->serves, operation) > 0)
      return algorithm;
  }
  return direct_algorithm();
}

}  // namespace steptime::sim
