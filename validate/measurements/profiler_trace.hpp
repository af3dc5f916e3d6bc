// The collectives and steps in one rank's PyTorch profiler trace.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text_file.hpp"
#include "sim/collectives/collective.hpp"

namespace steptime::validate {

struct TracedCollective {
  /// In microseconds: of its kernel under NCCL, and of its work on the host under gloo.
  double start = 0;
  double duration = 0;
  /// Nothing if it is not simulated, or if ranks may have sent different amounts.
  std::optional<Operation> operation;
  /// The whole buffer; zero if the trace does not say.
  Bytes size;
  /// Empty for all ranks.
  std::vector<Rank> members;
};

/// In microseconds.
struct Interval {
  double start = 0;
  double end = 0;
};

struct ProfilerTrace {
  std::string file;
  Rank rank = 0;
  std::string backend;
  /// Zero if the job was not distributed.
  int ranks = 0;
  std::string device;
  int devices = 0;
  std::string host;
  std::vector<TracedCollective> collectives;
  /// Each ProfilerStep.
  std::vector<Interval> steps;
  /// The other kernels, or without any, PyTorch's operators on the host.
  std::vector<Interval> compute;
};

/// Throws InputError.
ProfilerTrace parse_profiler_trace(const NamedText& file);

}  // namespace steptime::validate
