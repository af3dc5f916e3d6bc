// The `mpi` transport: host buffers, over sends and receives that do not block.
#pragma once

#include "validate/runner/transport.hpp"

namespace steptime::validate {

/// Starts MPI, and blocks until every rank has done so. Destroying the transport finalises MPI. `ranks` is how many
/// ranks the launcher started.
std::unique_ptr<Transport> make_mpi_transport(int ranks, Duration deadline);

}  // namespace steptime::validate
