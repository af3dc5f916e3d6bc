#include "sim/analysis/memory.hpp"

#include <algorithm>

namespace steptime::sim {

Category MemoryReport::largest() const {
  return static_cast<Category>(std::ranges::max_element(at_peak.sizes) - at_peak.sizes.begin());
}

MemoryReport measure_memory(const Program& program, Bytes model_state, const AllocatorSlack& slack,
                            const topologies::Gpu& gpu) {
  Footprint step;
  for (const Task& task : program.tasks) step.append(task.memory);
  ensure(step.change == MemoryUse(), "a step frees all that it allocates");

  MemoryReport report{.model_state = model_state,
                      .at_peak = program.resident_use() + step.peak,
                      .peak_reserved = {},
                      .context = gpu.context,
                      .capacity = gpu.memory};
  const Bytes allocated = report.peak_allocated();
  const Bytes state = std::min(model_state, allocated);
  const Bytes cached = state.scaled(slack.of_state) + (allocated - state).scaled(slack.of_transient);
  report.reserved_with_room = allocated + cached;
  report.peak_reserved = allocated + (report.fits_gpu() ? std::min(cached, report.headroom()) : cached);
  return report;
}

}  // namespace steptime::sim
