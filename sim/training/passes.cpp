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

/// Returns the time that the host takes to issue an entry, apart from its collectives.
Duration host_time_of(const Tape::Entry& entry, const models::Graph& graph, const DeviceTimes& times,
                      const models::Workload& workload, const Parallelism& parallel) {
  if (graph.has_stated_times || (workload.cuda_graphs && !entry.is_routed)) return {};
  const HostCosts& costs = parallel.framework.host_costs;
  const bool is_compiled = workload.fusion == models::Fusion::compiled;
  Count operators = is_compiled || entry.continues || entry.kernels.empty() ? 0 : 1;
  Duration hooks = (costs.operation + (entry.is_routed ? costs.routed_operation : Duration()) +
                    (entry.role == models::Role::router ? costs.router : Duration())) *
                   operators;
  int launches = 0;
  for (const models::Kernel& kernel : entry.kernels) {
    launches += models::work_of(kernel).launches;
    const auto* matmul = std::get_if<models::Matmul>(&kernel);
    if (matmul == nullptr || matmul->expert_weights == Bytes()) continue;
    if (matmul->is_sequential) operators += matmul->batches - 1;
    hooks += costs.expert * matmul->batches * (is_scaled(matmul->format) ? 2 : 1);
  }
  if (!entry.parameters.empty()) {
    // A joint matmul stands for one module for each of its matrices.
    const auto is_matrix = [&](models::TensorId tensor) { return graph.tensors[tensor].shape.size() > 1; };
    const bool is_split = parallel.mesh.size(models::Axis::tensor) > 1 && !is_compiled;
    hooks += ((entry.activity == Activity::forward ? costs.forward_module : costs.backward_module) +
              (is_split ? costs.split_module : Duration())) *
             std::max<Count>(1, std::ranges::count_if(entry.parameters, is_matrix));
  }
  return times.dispatch_time() * operators + times.launch_time(launches) +
         times.hook_time(hooks + costs.gradient * length(entry.gradients));
}

std::vector<double> clocks_of_blocks(const Tape& tape, int blocks, const DeviceTimes& times) {
  std::vector<KernelTime> loads(blocks);
  for (const Tape::Entry& entry : tape.entries) {
    for (const models::Kernel& kernel : entry.kernels) loads[entry.block] += times.time_at_full_clock(kernel);
  }
  std::vector<double> clocks;
  clocks.reserve(blocks);
  for (const KernelTime& load : loads) clocks.push_back(times.clock_under(load));
  return clocks;
}

void add_kernels(std::span<const models::Kernel> kernels, const DeviceTimes& times, double clock, SegmentList& segments,
                 KernelMix& mix) {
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
    const Duration time = times.time(kernel, clock);
    segment.time += time;
    (std::holds_alternative<models::Elementwise>(kernel)      ? mix.memory_bound
     : std::holds_alternative<models::FlashAttention>(kernel) ? mix.attention
                                                              : mix.matmuls) += time;
  }
}

}  // namespace

Passes time_passes(const Tape& tape, const models::Graph& graph, const DeviceTimes& times,
                   const models::Workload& workload, const Parallelism& parallel) {
  const int blocks = length(graph.blocks);
  const std::vector<double> clocks = clocks_of_blocks(tape, blocks, times);
  Passes passes;
  passes.forward.resize(blocks);
  passes.reference.resize(blocks);
  passes.backward.resize(blocks);
  passes.backward_weight.resize(blocks);
  std::vector<MemoryEvent> events;
  events.reserve(2 * tape.buffers.size());
  const auto record = [&](MemoryEvent::Kind kind, int buffer, SegmentMemory& memory) {
    auto [category, size] = tape.buffers[buffer];
    if (const double factor = times.gpu().allocation_factor; factor != 1) size = size.scaled(factor);
    if (size == Bytes()) return;
    if (memory.first_event == memory.end_event) memory.first_event = length(events);
    events.push_back({{buffer, size, category}, kind});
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
    auto& forward = entry.is_reference ? passes.reference : passes.forward;
    auto& pass = entry.activity == Activity::forward ? forward : backward;
    // A block most likely has as many segments as the one that ran before it.
    const int before = std::clamp(entry.block + (entry.activity == Activity::forward ? -1 : 1), 0, blocks - 1);
    pass[entry.block].reserve(pass[before].size());
    SegmentList segments(pass[entry.block], entry.activity);
    if (entry.copy.kind != ActivationCopy::Kind::none) segments.begin().copy = entry.copy;
    if (!entry.parameters.empty()) segments.begin().parameters.assign(entry.parameters.begin(), entry.parameters.end());
    for (const int buffer : entry.writes) record(MemoryEvent::Kind::allocate, buffer, segments.open().memory);
    if (const Duration issuing = host_time_of(entry, graph, times, workload, parallel); issuing > Duration())
      segments.open().host_time += issuing;
    add_kernels(entry.kernels, times, clocks[entry.block], segments, passes.kernel_mix);
    if (!entry.gradients.empty()) segments.open().gradients = entry.gradients;
    for (; next_freed != freed.end() && next_freed->first == index; ++next_freed)
      record(MemoryEvent::Kind::free, next_freed->second, segments.open().memory);
    if (entry.activity == Activity::recompute) continue;
    for (const models::Kernel& kernel : entry.kernels) {
      models::KernelWork work = models::work_of(kernel);
      // A matmul that stays in fp32 among 16-bit ones is a loss of MFU, and does not lower the peak.
      if (size_of(work.format) > size_of(workload.compute)) work.format = workload.compute;
      passes.time_at_peak += times.time_at_peak(work);
      passes.flops.add({work.useful_flops, work.useful_flops + work.hidden_flops}, 1);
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
