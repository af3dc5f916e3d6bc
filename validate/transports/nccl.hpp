// The `nccl` transport: GPU buffers, grouped ncclSend and ncclRecv, and NCCL's own collectives.
//
// Communicators do not block, and every wait polls against the deadline. On any failure all of them are aborted, which
// frees the streams (NCCL user guide, "Creating a Communicator").
#pragma once

#include "validate/runner/transport.hpp"
#include "validate/runner/waiting.hpp"

namespace steptime::validate {

inline constexpr std::string_view advice_without_gpu =
    "Without one, use --transport threads in one process, or --transport mpi under mpirun";

/// Throws RunError, with `advice_without_gpu`, if there are no GPUs.
int count_gpus();

struct NcclPlace {
  Rank rank = 0;
  int ranks = 1;
  int local_rank = 0;
};

/// Overwrites floats in host memory with those of rank 0.
using Broadcast = std::function<void(Floats)>;

/// Keeps a reference to `deadline`.
std::unique_ptr<Transport> make_nccl_transport(const NcclPlace& place, const Broadcast& broadcast, Deadline& deadline);

}  // namespace steptime::validate
