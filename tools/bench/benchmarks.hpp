// Each benchmark returns its report.
#pragma once

#include <string>

#include "tests/namespaces.hpp"

namespace steptime::bench {

using namespace testing;

/// Llama 3 8B on more and more GPUs.
std::string scale();

/// Time and memory at a usual size and at ten times it, for each thing that can grow.
std::string growth();

/// Both fidelities beside SimGrid, for agreement and for speed.
std::string simgrid();

/// How closely `flow` follows `message`.
std::string agreement();

/// Errors against published nccl-tests runs.
std::string sweeps();
/// Calibrates on some of those runs, and predicts the rest of their series.
std::string calibration();

}  // namespace steptime::bench
