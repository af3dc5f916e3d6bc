// The order in which a pipeline stage runs its passes (Narayanan and others, arXiv 2104.04473).
//
// After some forward passes to fill the pipeline, a stage alternates one forward with one backward. Stage s of p runs
// p - s - 1 ahead. Interleaved, it has v chunks of the model and takes the micro-batches through them in rounds of g,
// which is p where that divides them; it then runs 2 (p - s - 1) + (v - 1) g ahead. With even stages and free
// transfers, the bubble is (p - 1) / v micro-batches, and (v - 1) / v more for each that there is fewer than p.
#pragma once

#include <vector>

#include "sim/training/policy.hpp"

namespace steptime {

enum class Direction { forward, backward };

struct Pass {
  Direction direction = Direction::forward;
  /// Among the stage's own.
  int chunk = 0;
  bool is_first_micro_batch = true;
  bool is_last_micro_batch = true;
};

std::vector<Pass> order_of_passes(const Policy& policy, int stage, Count micro_batches);

}  // namespace steptime
