#include "sim/memory/replay.hpp"

#include <numeric>

namespace steptime::sim {

AllocatorReplay::AllocatorReplay(const Program& program, AllocationLog::Repeats repeats) {
  using enum MemoryEvent::Kind;
  constexpr int unallocated = -1;
  std::vector<int> first_step_of;
  program.allocations.for_each(
      [&](const MemoryEvent& event, int tasks) {
        const auto& [id, size, category, stream, split] = event.allocation;
        if (event.kind == limit_lead) return steps_.push_back({{}, event.lead, event.kind});
        if (id >= std::ssize(first_step_of)) first_step_of.resize(id + id / 4 + 1, unallocated);
        if (event.kind == free || event.kind == free_when_done) {
          const int tensors = first_step_of[id] == unallocated ? 0
                              : split == one_tensor            ? 1
                                                               : length(program.splits[split]);
          for (int index = 0; index < tensors; ++index) steps_.push_back({{}, first_step_of[id] + index, event.kind});
          return;
        }
        first_step_of[id] = length(steps_);
        if (split == one_tensor) return steps_.push_back({size, tasks, event.kind, stream, category});
        const std::vector<Count>& shares = program.splits[split];
        const Count total = std::max<Count>(1, std::reduce(shares.begin(), shares.end()));
        for (const Count share : shares)
          steps_.push_back({Bytes(static_cast<Count>(WideCount{size.count()} * share / total)), tasks, event.kind,
                            stream, category});
      },
      repeats);
}

ReplayOutcome AllocatorReplay::run(CachingAllocator& allocator,
                                   const std::function<void(const Request&)>& announce) const {
  using enum MemoryEvent::Kind;
  std::vector<CachingAllocator::BlockId> blocks(steps_.size());
  DriverWork earlier;
  for (const bool is_first : {true, false}) {
    earlier = allocator.driver_work();
    for (int index = 0; index < length(steps_); ++index) {
      const Step& step = steps_[index];
      if (step.kind == free) {
        allocator.free(blocks[step.number]);
      } else if (step.kind == free_when_done) {
        allocator.free_when_done(blocks[step.number]);
      } else if (step.kind == limit_lead) {
        allocator.limit_lead(step.number);
      } else if (step.kind == allocate || is_first) {
        if (announce) announce({step.category, step.number});
        const std::optional<CachingAllocator::BlockId> block = allocator.allocate(step.size, step.stream);
        if (!block) return {.ran_out = true, .peak_reserved = allocator.peak_reserved()};
        blocks[index] = *block;
      }
    }
    allocator.limit_lead(0);
  }
  const DriverWork& all = allocator.driver_work();
  return {.peak_reserved = allocator.peak_reserved(),
          .steady_work = {all.retries - earlier.retries, all.calls - earlier.calls, all.size - earlier.size}};
}

}  // namespace steptime::sim
