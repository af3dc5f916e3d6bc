// How one rank reaches the others. `nccl`, `mpi` and `threads` all sit behind this.
#pragma once

#include <stdexcept>
#include <vector>

#include "sim/collectives/collective.hpp"
#include "validate/runner/processor.hpp"

namespace steptime::validate {

/// A peer is missing, data came out wrong, or a library failed. The job cannot go on.
class RunError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using GroupId = int;
inline constexpr GroupId all_ranks = 0;

struct Transfer {
  /// The peer's index among the group's members. The peer may be the caller itself.
  int peer = 0;
  Floats floats;
};

/// Transfers that make progress together. Between two ranks, sends meet receives in order.
struct Exchange {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
};

class Transport {
 public:
  virtual ~Transport() = default;

  /// Returns "nccl", "mpi" or "threads".
  virtual std::string name() const = 0;
  virtual Rank rank() const = 0;
  virtual int ranks() const = 0;
  virtual Processor& processor() = 0;

  /// Every rank calls this at once, with the members of the group that it is in.
  virtual GroupId open_group(const std::vector<Rank>& members) = 0;
  virtual void exchange(Stream stream, GroupId group, Exchange exchange) = 0;

  /// Returns the library's version, or an empty string if the transport has no collectives of its own.
  virtual std::string library_version() const { return {}; }
  /// Runs one of the library's own collectives. Both buffers are whole: an all-gather reads only the caller's block,
  /// and a reduce-scatter writes only that block.
  virtual void run_collective(Stream /*stream*/, GroupId /*group*/, Operation /*operation*/, Floats /*input*/,
                              Floats /*output*/) {
    throw RunError(name() + " has no collectives of its own");
  }

  /// Waits for all queued work. Throws RunError if the work fails, or makes no progress until the deadline.
  virtual void finish() = 0;
};

}  // namespace steptime::validate
