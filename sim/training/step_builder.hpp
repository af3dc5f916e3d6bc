// Turns a model and a Policy into one steady-state training step, for the ranks of one pipeline stage.
//
// A stage sends what a pass has made as soon as the pass ends, and goes on. It asks for a pass's input when it is ready
// for it, and both the GPU and the host wait; interleaved, it asks one pass earlier, and the host goes on. The ranks
// of a tensor group that hold the same tensor each send a share, which the receivers gather.
#pragma once

#include "sim/compute/device_times.hpp"
#include "sim/engine/program.hpp"
#include "sim/training/chunks.hpp"
#include "sim/training/groups.hpp"

namespace steptime {

struct StageStep {
  Program program;
  Bytes model_state;
  Bytes host_state;
  /// Its useful FLOPs at the GPU's peak rate.
  Duration time_at_peak;
};

StageStep build_step(const std::vector<Chunk>& chunks, int stage, const Policy& policy, const Training& training,
                     const Groups& groups, const DeviceTimes& times);

}  // namespace steptime
