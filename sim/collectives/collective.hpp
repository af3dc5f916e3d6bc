#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/operation.hpp"
#include "topologies/cluster.hpp"

namespace steptime {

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

/// Groups of `size` ranks, none in two of them, whose members are `stride` ranks apart.
struct Communicator {
  std::string name;
  int size = 1;
  /// If it is negative, members descend.
  int stride = 1;
  /// The first member of the first group.
  Rank first = 0;
  /// By default, as many as take up all the ranks.
  std::optional<int> groups;

  int group_count(int ranks) const { return groups.value_or(ranks / size); }
  Rank member(int group, int place) const { return first + (group / stride * size + place) * stride + group % stride; }

  // These two are for a rank that is in one of the groups.
  int group_of(Rank rank) const {
    const int offset = rank - first;
    return stride > 0 ? offset / (size * stride) * stride + offset % stride : (offset - size * stride) % stride;
  }
  int place_of(Rank rank) const { return (rank - member(group_of(rank), 0)) / stride; }

  std::vector<Rank> members(int group) const {
    std::vector<Rank> ranks(size);
    for (int place = 0; place < size; ++place) ranks[place] = member(group, place);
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
