#pragma once

#include <string>
#include <vector>

#include "topologies/cluster.hpp"

namespace steptime {

enum class Operation { all_reduce, all_gather, reduce_scatter, broadcast, all_to_all, send_recv };
inline constexpr auto operations = vocabulary<Operation>("operation", "all_reduce", "all_gather", "reduce_scatter",
                                                         "broadcast", "all_to_all", "send_recv");

/// Whether the buffer is a block for each rank.
constexpr bool has_blocks(Operation operation) {
  return operation == Operation::all_gather || operation == Operation::reduce_scatter ||
         operation == Operation::all_to_all;
}

/// What a ring's links would carry for each byte of the buffer, whichever algorithm ran (nccl-tests,
/// doc/PERFORMANCE.md).
constexpr double bus_factor(Operation operation, int ranks) {
  const double others = real(ranks - 1) / ranks;
  return operation == Operation::all_reduce ? 2 * others : has_blocks(operation) ? others : 1;
}

/// A partition of all ranks into groups of `size`, whose members are `stride` ranks apart.
struct Communicator {
  std::string name;
  int size = 1;
  int stride = 1;

  int group_of(Rank rank) const { return rank / (size * stride) * stride + rank % stride; }

  std::vector<Rank> members(int group) const {
    std::vector<Rank> ranks(size);
    for (int index = 0; index < size; ++index) ranks[index] = (group / stride * size + index) * stride + group % stride;
    return ranks;
  }
};

/// What every member of a group asks for.
struct Collective {
  int communicator = 0;
  Operation operation = Operation::all_reduce;
  /// The whole buffer, as nccl-tests counts it: an all-gather's output, a reduce-scatter's input.
  Bytes size;

  auto operator<=>(const Collective&) const = default;
};

}  // namespace steptime
