#include "sim/collectives/algorithms.hpp"

namespace steptime {

AlgorithmTraits traits_of(Algorithm algorithm) {
  using enum Operation;
  switch (algorithm) {
    case Algorithm::ring:
      return {ring_schedule, Spread::rings, {all_reduce, all_gather, reduce_scatter, broadcast}};
    case Algorithm::tree:
      return {tree_schedule, Spread::trees, {all_reduce}};
    case Algorithm::nvls:
      return {nvls_schedule, Spread::heads, {all_reduce, all_gather, reduce_scatter}};
    case Algorithm::nvls_tree:
      return {nvls_schedule, Spread::heads, {all_reduce}};
    case Algorithm::halving_doubling:
      return {halving_doubling_schedule, Spread::pairs, {all_reduce, all_gather, reduce_scatter}};
    case Algorithm::hierarchical:
      return {hierarchical_schedule, Spread::rings, {all_reduce}};
    case Algorithm::parameter_server:
      return {parameter_server_schedule, Spread::pairs, {all_reduce, all_gather, reduce_scatter, broadcast}};
    case Algorithm::direct:
      break;
  }
  return {direct_schedule, Spread::pairs, {all_to_all, send_recv}};
}

Algorithm nearest_able(Algorithm wanted, Operation operation, int islands) {
  if (multicasts(wanted)) wanted = islands > 1 ? Algorithm::nvls_tree : Algorithm::nvls;
  if (wanted == Algorithm::hierarchical && islands == 1) wanted = Algorithm::ring;
  for (const Algorithm algorithm : {wanted, Algorithm::ring}) {
    if (std::ranges::count(traits_of(algorithm).serves, operation) > 0) return algorithm;
  }
  return Algorithm::direct;
}

}  // namespace steptime
