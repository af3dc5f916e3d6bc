#include "sim/analysis/memory.hpp"

#include <algorithm>

#include "sim/memory/replay.hpp"

namespace steptime::sim {
namespace {

// A retry waits for the GPU, which then idles through each cudaFree and cudaMalloc. Both figures are estimates.
constexpr Duration driver_call = microseconds(200);
constexpr Bandwidth driver_rate{1'000'000'000'000};

}  // namespace

Category MemoryReport::largest() const {
  return static_cast<Category>(std::ranges::max_element(at_peak.sizes) - at_peak.sizes.begin());
}

MemoryUse allocated_peak(const Program& program) {
  Footprint step;
  for (const Task& task : program.tasks) step.append(task.memory);
  ensure(step.change == MemoryUse(), "a step frees all that it allocates");
  return program.resident + step.peak;
}

void replay_allocator(const Program& program, AllocatorKind kind, MemoryReport& report) {
  const AllocatorReplay replay(program);
  const ReplayOutcome with_room = replay.run(kind);
  const auto run_in = [&](Bytes room, AllocatorKind chosen) {
    if (report.peak_allocated() > room) return ReplayOutcome{.ran_out = true};
    return chosen == kind && with_room.peak_reserved <= room ? with_room : replay.run(chosen, room);
  };
  const auto verdict_after = [&](const ReplayOutcome& outcome, AllocatorKind chosen) {
    if (report.headroom() < Bytes()) return Verdict::does_not_fit;
    if (outcome.ran_out)
      return run_in(report.room().scaled(1 + memory_margin), chosen).ran_out ? Verdict::does_not_fit : Verdict::tight;
    // Whether retries succeed turns on small things, so a job that needs them in every step is tight.
    return outcome.steady_work.retries > 0 || run_in(report.room().scaled(1 / (1 + memory_margin)), chosen).ran_out
               ? Verdict::tight
               : Verdict::fits;
  };

  ReplayOutcome outcome = run_in(report.room(), kind);
  if (outcome.steady_work.retries > 0) {
    report.repeats = AllocationLog::Repeats::included;
    outcome = AllocatorReplay(program, report.repeats).run(kind, report.room());
  }
  report.on_gpu = verdict_after(outcome, kind);
  report.is_served = !outcome.ran_out;
  report.reserved_with_room = with_room.peak_reserved;
  report.peak_reserved = outcome.ran_out ? with_room.peak_reserved : outcome.peak_reserved;
  report.retries = outcome.steady_work.retries;
  if (report.retries > 0)
    report.retry_time = driver_call * outcome.steady_work.calls + outcome.steady_work.size / driver_rate;
  if (kind == AllocatorKind::expandable || report.on_gpu == Verdict::fits) return;
  const ReplayOutcome expanded = run_in(report.room(), AllocatorKind::expandable);
  const Verdict other = verdict_after(expanded, AllocatorKind::expandable);
  if (!expanded.ran_out && (other > report.on_gpu || outcome.ran_out)) report.if_expandable = other;
}

}  // namespace steptime::sim
