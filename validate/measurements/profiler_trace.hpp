// The collectives and steps in one rank's PyTorch profiler trace.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text_file.hpp"
#include "sim/collectives/collective.hpp"

namespace steptime::validate {

struct TracedCollective {
  /// The start and duration are in microseconds. They are the kernel's under NCCL, and the host call's under gloo.
  double start = 0;
  double duration = 0;
  /// The operation, or nullopt if it is not simulated or if ranks may have sent different amounts.
  std::optional<Operation> operation;
  /// The size of the whole buffer, or zero if the trace does not say.
  Bytes size;
  /// The ranks of the process group. Empty means all ranks.
  std::vector<Rank> members;
};

/// A span of time, in microseconds.
struct Interval {
  double start = 0;
  double end = 0;
};

struct ProfilerTrace {
  std::string file;
  Rank rank = 0;
  std::string backend;
  /// The world size, or zero if the job was not distributed.
  int ranks = 0;
  std::string device;
  int devices = 0;
  std::string host;
  std::vector<TracedCollective> collectives;
  /// The span of each ProfilerStep.
  std::vector<Interval> steps;
  /// The spans of all kernels but NCCL's. If there are none, these are the spans of PyTorch's operators on the host.
  std::vector<Interval> compute;
};

/// Throws InputError.
ProfilerTrace parse_profiler_trace(const NamedText& file);

}  // namespace steptime::validate
