// Starts a transport, and runs some work on it as this process's rank or ranks.
#pragma once

#include "apps/cli/common/console.hpp"
#include "apps/cli/validate/launch.hpp"

namespace steptime::cli {

enum class TransportKind { nccl, mpi, threads };
inline constexpr auto transport_kinds = vocabulary<TransportKind>("transport", "nccl", "mpi", "threads");

/// Returns the transports that this program was built with.
Names built_transports();

/// Returns how many GPUs this host has. Throws RunError if it has none, or if this program was built without NCCL.
int require_gpus();

struct Session {
  TransportKind transport;
  Launch launch;
  /// The number of ranks to start under the `threads` transport.
  int ranks;
  Duration deadline;
  /// A folder that all hosts share. Without MPI, NCCL's unique id is passed through a file there.
  std::filesystem::path folder;
};

void run_session(const Session& session, const Console& console, const std::function<void(validate::Transport&)>& work);

}  // namespace steptime::cli
