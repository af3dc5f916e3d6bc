// What the mechanisms of a step share.
#pragma once

#include <optional>

#include "sim/compute/roofline.hpp"
#include "sim/training/model_state.hpp"
#include "sim/training/program_writer.hpp"

namespace steptime {

/// The groups that a policy talks in. A group of one rank has no communicator.
struct Groups {
  Groups(const Policy& policy, int ranks);

  std::vector<Communicator> communicators;
  /// Neighbours that hold one copy of the sharded state between them.
  std::optional<int> shard;
  /// The ranks that hold the same shard; without sharding, all of them.
  std::optional<int> replicas;
  /// The ranks over which a layer is split between forward and backward.
  std::optional<int> reshard;
};

struct MicroBatch {
  bool is_first;
  bool is_last;
};

struct StepContext {
  using Marker = ProgramWriter::Marker;

  const Graph& graph;
  const Policy& policy;
  const Training& training;
  const ModelState& state;
  const Groups& groups;
  const Roofline& roofline;
  ProgramWriter writer;

  /// Issues a collective if the group exists, and returns what marks its end. Without overlap, compute waits for it.
  Marker communicate(Activity activity, std::string_view subject, std::optional<int> group, Operation operation,
                     Bytes size, Marker after);
  /// A framework's copy on the compute stream. It is free where nothing is staged, or the user stated the times.
  void copy(Activity activity, std::string_view subject, Bytes traffic, int launches = 1);
};

}  // namespace steptime
