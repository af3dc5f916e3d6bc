#include "sim/training/passes.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace steptime::sim {
namespace {

/// Returns pairs of an entry of the tape and a buffer that it is the last to touch, sorted.
std::vector<std::pair<int, int>> last_uses(const Tape& tape) {
  std::vector<std::pair<int, int>> uses(tape.buffers.size());
  for (int buffer = 0; buffer < length(uses); ++buffer) uses[buffer].second = buffer;
  for (int index = 0; index < length(tape.entries); ++index) {
    for (const int buffer : tape.entries[index].writes) uses[buffer].first = index;
    for (const int buffer : tape.entries[index].reads) uses[buffer].first = index;
  }
  std::vector<int> starts(tape.entries.size() + 1);
  for (const auto& [entry, buffer] : uses) ++starts[entry + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::pair<int, int>> sorted(uses.size());
  for (const auto& use : uses) sorted[starts[use.first]++] = use;
  return sorted;
}

/// Appends to a block's segments, and begins a new segment whenever the last one can take no more.
class SegmentList {
 public:
  SegmentList(std::vector<Segment>& segments, Activity activity) : segments_(segments), activity_(activity) {}

  Segment& begin() { return segments_.emplace_back(Segment{activity_}); }

  Segment& open() {
    const bool is_open = !segments_.empty() && segments_.back().activity == activity_ &&
                         segments_.back().gradients.empty() && segments_.back().collective == nullptr &&
                         !segments_.back().holds_host;
    return is_open ? segments_.back() : begin();
  }

 private:
  std::vector<Segment>& segments_;
  Activity activity_;
};

void add_kernels(const std::vector<models::Kernel>& kernels, const DeviceTimes& times, models::Fusion fusion,
                 SegmentList& segments) {
  const auto is_modelled = [](const models::Kernel& kernel) {
    return !std::holds_alternative<models::StatedKernel>(kernel);
  };
  if (fusion != models::Fusion::compiled && std::ranges::any_of(kernels, is_modelled))
    segments.open().host_time += times.dispatch_time();
  Segment* beside = nullptr;
  for (const models::Kernel& kernel : kernels) {
    if (const auto* collective = std::get_if<models::CollectiveCall>(&kernel)) {
      if (beside != nullptr) beside->is_awaited_later = true;
      Segment& call = segments.begin();
      call.collective = collective;
      beside = collective->beside_next ? &call : nullptr;
      continue;
    }
    if (std::holds_alternative<models::HostWait>(kernel)) {
      segments.open().holds_host = true;
      continue;
    }
    Segment& segment = beside != nullptr ? *std::exchange(beside, nullptr) : segments.open();
    segment.time += times.time(kernel);
    segment.host_time += times.launch_time(models::work_of(kernel).launches);
    if (const auto* matmul = std::get_if<models::Matmul>(&kernel); matmul != nullptr && matmul->is_sequential)
      segment.host_time += times.dispatch_time() * (matmul->batches - 1);
  }
}

}  // namespace

Passes time_passes(const Tape& tape, int blocks, const DeviceTimes& times, const models::Workload& workload) {
  Passes passes;
  passes.forward.resize(blocks);
  passes.backward.resize(blocks);
  passes.backward_weight.resize(blocks);
  std::vector<MemoryEvent> events;
  events.reserve(2 * tape.buffers.size());
  const auto record = [&](MemoryEvent::Kind kind, int buffer, SegmentMemory& memory) {
    const auto [category, size] = tape.buffers[buffer];
    if (size == Bytes()) return;
    if (memory.first_event == memory.end_event) memory.first_event = length(events);
    events.push_back({kind, {buffer, category, size}});
    memory.end_event = length(events);
    if (kind == MemoryEvent::Kind::allocate) {
      memory.sum.allocate(category, size);
    } else {
      memory.sum.free(category, size);
    }
  };

  const std::vector<std::pair<int, int>> freed = last_uses(tape);
  auto next_freed = freed.begin();
  for (int index = 0; index < length(tape.entries); ++index) {
    const Tape::Entry& entry = tape.entries[index];
    auto& backward = entry.is_weight_half ? passes.backward_weight : passes.backward;
    auto& pass = entry.activity == Activity::forward ? passes.forward : backward;
    // A block most likely has as many segments as the one that ran before it.
    const int before = std::clamp(entry.block + (entry.activity == Activity::forward ? -1 : 1), 0, blocks - 1);
    pass[entry.block].reserve(pass[before].size());
    SegmentList segments(pass[entry.block], entry.activity);
    if (entry.copy.kind != ActivationCopy::Kind::none) segments.begin().copy = entry.copy;
    if (!entry.parameters.empty()) segments.begin().parameters = entry.parameters;
    for (const int buffer : entry.writes) record(MemoryEvent::Kind::allocate, buffer, segments.open().memory);
    add_kernels(entry.kernels, times, workload.fusion, segments);
    if (!entry.gradients.empty()) segments.open().gradients = entry.gradients;
    for (; next_freed != freed.end() && next_freed->first == index; ++next_freed)
      record(MemoryEvent::Kind::free, next_freed->second, segments.open().memory);
    if (entry.activity == Activity::recompute) continue;
    for (const models::Kernel& kernel : entry.kernels) passes.time_at_peak += times.time_at_peak(kernel);
  }
  for (auto* pass : {&passes.forward, &passes.backward, &passes.backward_weight}) {
    for (int block = 0; workload.cuda_graphs && block < blocks; ++block) {
      for (Segment& segment : (*pass)[block]) segment.host_time = {};
    }
  }
  passes.memory_events = std::make_shared<std::vector<MemoryEvent>>(std::move(events));
  passes.buffers = length(tape.buffers);
  return passes;
}

std::vector<models::TensorId> order_of_gradients(const Passes& passes) {
  std::vector<models::TensorId> order;
  for (const auto* half : {&passes.backward, &passes.backward_weight}) {
    for (auto block = half->rbegin(); block != half->rend(); ++block) {
      for (const Segment& segment : *block)
        order.insert(order.end(), segment.gradients.begin(), segment.gradients.end());
    }
  }
  return order;
}

}  // namespace steptime::sim
