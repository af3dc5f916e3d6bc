#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/operation.hpp"
#include "topologies/cluster.hpp"

namespace steptime::sim {

/// Whether the operation's buffer consists of one block per rank.
constexpr bool has_blocks(Operation operation) {
  return operation == Operation::all_gather || operation == Operation::reduce_scatter ||
         operation == Operation::all_to_all;
}

constexpr bool has_root(Operation operation) {
  return operation == Operation::broadcast || operation == Operation::send;
}

/// What a ring's links would carry for each byte of the buffer, whichever algorithm ran (nccl-tests,
/// doc/PERFORMANCE.md).
constexpr double bus_factor(Operation operation, int ranks) {
  const double others = real(ranks - 1) / ranks;
  return operation == Operation::all_reduce ? 2 * others : has_blocks(operation) ? others : 1;
}

/// The limits of a library that communicates with kernels of its own, on a fixed count of SMs.
struct OwnKernels {
  /// The rate at which the kernels can move a collective's buffer.
  Bandwidth rate;
  /// The share of the GPU that compute loses while the kernels run.
  double compute_share = 0;
};

/// Groups of equally many ranks, each of which runs the same collectives. No rank is in two of them.
class Communicator {
 public:
  /// `members` lists group after group. The first member of a group is its root.
  Communicator(std::string name, int size, std::vector<Rank> members);
  /// Makes a single group of the ranks from 0 to `size` - 1.
  Communicator(std::string name, int size);

  const std::string& name() const { return name_; }
  /// The number of ranks in each group.
  int size() const { return size_; }
  int group_count() const { return length(members_) / size_; }
  Rank first_member() const { return members_.front(); }
  std::vector<Rank> members(int group) const {
    const auto first = members_.begin() + Count{group} * size_;
    return {first, first + size_};
  }
  bool has(int group, Rank rank) const {
    const int offset = rank - lowest_;
    return offset >= 0 && offset < length(positions_) && members_[positions_[offset]] == rank &&
           group_of(rank) == group;
  }
  // These two take a rank that is in one of the groups.
  int group_of(Rank rank) const { return positions_[rank - lowest_] / size_; }
  int place_of(Rank rank) const { return positions_[rank - lowest_] % size_; }

  /// This is absent for NCCL's kernels.
  std::optional<OwnKernels> own_kernels;

 private:
  std::string name_;
  int size_;
  std::vector<Rank> members_;
  Rank lowest_ = 0;
  /// Each rank's index in `members_`, from the lowest rank on.
  std::vector<int> positions_;
};

/// A set of communicators, which may hold more than were put in it: those that are 64 apart share a bit.
using CommunicatorMask = std::uint64_t;
constexpr CommunicatorMask mask_of(int communicator) { return CommunicatorMask{1} << (communicator % 64); }

/// What every member of a group asks for.
struct Collective {
  int communicator = 0;
  Operation operation = Operation::all_reduce;
  /// The whole buffer, as nccl-tests counts it: an all-gather's output, a reduce-scatter's input.
  Bytes size;

  auto operator<=>(const Collective&) const = default;
};

}  // namespace steptime::sim
