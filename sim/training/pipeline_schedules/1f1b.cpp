// One forward, one backward (Narayanan and others, arXiv 2104.04473).
//
// After some forward passes to fill the pipeline, a stage alternates one forward with one backward. Stage s of p runs
// p - s - 1 ahead. Interleaved, it has v chunks of the model and takes the micro-batches through them in rounds of g,
// which is p where that divides them; it then runs 2 (p - s - 1) + (v - 1) g ahead. With even stages and free
// transfers, the bubble is (p - 1) / v micro-batches, and (v - 1) / v more for each that there is fewer than p.

#include "sim/training/pipeline_schedule.hpp"

namespace steptime::sim {

PipelineSchedule make_1f1b(const PipelineShape& shape) {
  return alternate_passes(shape, shape.virtual_stages == 1 && !shape.pairs_passes ? 1 : 2);
}

}  // namespace steptime::sim
