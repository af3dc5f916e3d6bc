// A Program's first two steps, played on PyTorch's caching allocator.
//
// The first step makes the optimizer's state, and the second is like every later one. Allocations happen in the host's
// order, so no times are needed: the host is taken to run as far ahead of the GPU as the framework's rate limiter lets
// it, and to wait for the GPU at the end of each step.
#pragma once

#include "sim/engine/program.hpp"
#include "sim/memory/caching_allocator.hpp"

namespace steptime::sim {

struct ReplayOutcome {
  bool ran_out = false;
  Bytes peak_reserved;
  /// What the second step asked of the driver.
  DriverWork steady_work;
};

class AllocatorReplay {
 public:
  /// What the replay knows of a request, for those who label the allocator's history.
  struct Request {
    Category category;
    /// How many tasks the host had begun to issue.
    int tasks;
  };

  explicit AllocatorReplay(const Program& program, AllocationLog::Repeats repeats = AllocationLog::Repeats::left_out);

  /// Stops at the first request that fails. `announce` is called before each request.
  ReplayOutcome run(CachingAllocator& allocator, const std::function<void(const Request&)>& announce = {}) const;
  ReplayOutcome run(AllocatorKind kind, std::optional<Bytes> room = {}) const {
    CachingAllocator allocator(kind, room);
    return run(allocator);
  }

 private:
  /// An event of one tensor.
  struct Step {
    Bytes size;
    /// For a free, the index of its allocation. For MemoryEvent::Kind::limit_lead, the lead. Otherwise Request::tasks.
    int number;
    MemoryEvent::Kind kind;
    PoolStream stream;
    Category category;
  };

  std::vector<Step> steps_;
};

}  // namespace steptime::sim
