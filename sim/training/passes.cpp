#include "sim/training/passes.hpp"

namespace steptime {
namespace {

/// By entry, the buffers that it is the last to touch.
std::vector<std::vector<int>> buffers_freed(const Tape& tape) {
  std::vector<int> last_use(tape.buffers.size());
  for (int index = 0; index < length(tape.entries); ++index) {
    for (const int buffer : tape.entries[index].writes) last_use[buffer] = index;
    for (const int buffer : tape.entries[index].reads) last_use[buffer] = index;
  }
  std::vector<std::vector<int>> freed(tape.entries.size());
  for (int buffer = 0; buffer < length(tape.buffers); ++buffer) freed[last_use[buffer]].push_back(buffer);
  return freed;
}

Stretch& open_stretch(std::vector<Stretch>& stretches, Activity activity) {
  if (stretches.empty() || stretches.back().activity != activity || !stretches.back().gradients.empty()) {
    stretches.push_back({activity});
  }
  return stretches.back();
}

}  // namespace

Passes time_passes(const Tape& tape, int blocks, const Roofline& roofline) {
  Passes passes;
  passes.forward.resize(blocks);
  passes.backward.resize(blocks);
  const std::vector<std::vector<int>> freed = buffers_freed(tape);
  for (int index = 0; index < length(tape.entries); ++index) {
    const Tape::Entry& entry = tape.entries[index];
    auto& stretches = (entry.activity == Activity::forward ? passes.forward : passes.backward)[entry.block];
    Stretch& during = open_stretch(stretches, entry.activity);
    during.time += roofline.time(entry.kernels);
    for (const int buffer : entry.writes)
      during.memory.allocate(tape.buffers[buffer].category, tape.buffers[buffer].size);
    during.gradients = entry.gradients;

    Stretch& after = open_stretch(stretches, entry.activity);
    for (const int buffer : freed[index]) after.memory.free(tape.buffers[buffer].category, tape.buffers[buffer].size);
    if (entry.activity != Activity::recompute) passes.time_at_peak += roofline.time_at_peak(entry.kernels);
  }
  return passes;
}

}  // namespace steptime
