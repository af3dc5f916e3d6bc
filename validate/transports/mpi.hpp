// The `mpi` transport: host buffers, over sends and receives that do not block.
#pragma once

#include "validate/runner/transport.hpp"

namespace steptime::validate {

/// Starts MPI, which blocks until every rank has; destroying it ends MPI. `ranks` is how many the launcher started.
std::unique_ptr<Transport> make_mpi_transport(int ranks, Duration deadline);

}  // namespace steptime::validate
