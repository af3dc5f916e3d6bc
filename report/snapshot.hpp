// The allocator's replay as a memory snapshot, for pytorch.org/memory_viz.
//
// The file is a pickle of what torch.cuda.memory._snapshot() returns, with `format` and `version` besides. It holds
// only dicts, lists, text and integers. Source: PyTorch 2.13, torch/cuda/memory.py.
#pragma once

#include <string>

#include "sim/analysis/prediction.hpp"

namespace steptime::report {

/// Returns the first two steps of the fullest rank, up to the failure if the allocator runs out.
std::string snapshot_pickle(const sim::Scenario& scenario, const sim::Prediction& prediction);
/// Whether snapshot_pickle wrote these bytes. It is false for a snapshot of a real GPU.
bool is_own_snapshot(std::string_view bytes);

}  // namespace steptime::report
