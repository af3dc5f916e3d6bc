// Peak memory, and whether a job fits.
//
//   allocated = the high-water mark of a Program's allocations
//   reserved  = the most that PyTorch's caching allocator holds while it serves them
//   device    = reserved + the GPU's context + NCCL's buffers
//
// The room is what the context and NCCL leave. A job does not fit if its allocated peak exceeds the room, or if the
// allocator fails even with `memory_margin` more room. It fits if the allocator needs no retries, and succeeds with
// that much less. Between the two it is tight: the model's own error decides. docs/accuracy.md derives the margin from
// published peaks.
#pragma once

#include <optional>

#include "sim/engine/program.hpp"

namespace steptime::sim {

inline constexpr double memory_margin = 0.2;

enum class Verdict { does_not_fit, tight, fits };

struct MemoryReport {
  Bytes model_state;
  MemoryUse at_peak;
  Bytes context;
  /// NCCL's buffers.
  Bytes communication;
  Bytes capacity;
  /// The host memory that offload takes on the fullest node, and a node's host memory if that is known.
  Bytes on_host;
  std::optional<Bytes> host_capacity;

  // replay_allocator() fills in the rest.
  Verdict on_gpu = Verdict::does_not_fit;
  /// Whether the allocator served every request from the room itself. A tight job's may not have.
  bool is_served = false;
  /// What the allocator reserves on this GPU, or on a large enough one if it was not served.
  Bytes peak_reserved;
  /// What the allocator would reserve on a GPU that never made it give its cache back.
  Bytes reserved_with_room;
  /// How often in each step the allocator must give its cache back, and the time for which the GPU then stands idle.
  int retries = 0;
  Duration retry_time;
  /// Whether the replay needed every micro-batch.
  AllocationLog::Repeats repeats = AllocationLog::Repeats::left_out;
  /// The verdict under expandable segments, if they give a better one or serve a job that was not served.
  std::optional<Verdict> if_expandable;

  Bytes peak_allocated() const { return at_peak.total(); }
  Bytes outside_allocator() const { return context + communication; }
  Bytes peak_device() const { return peak_reserved + outside_allocator(); }
  /// Returns what the allocator may reserve.
  Bytes room() const { return capacity - outside_allocator(); }
  /// Returns the room beyond the allocated peak. No allocator can serve a job for which this is negative.
  Bytes headroom() const { return room() - peak_allocated(); }
  bool fits_gpu() const { return on_gpu != Verdict::does_not_fit; }
  bool fits_host() const { return on_host <= host_capacity.value_or(on_host); }
  bool fits() const { return fits_gpu() && fits_host(); }
  /// Whether a search may recommend the job.
  bool is_viable() const { return is_served && fits_host(); }
  bool is_tight() const { return fits() && on_gpu == Verdict::tight; }
  /// Whether the allocator must give its cache back to make room.
  bool is_squeezed() const { return peak_reserved < reserved_with_room; }
  Category largest() const;
};

MemoryUse allocated_peak(const Program& program);
/// Completes a report that has the Program's allocated peak and the memory outside the allocator.
void replay_allocator(const Program& program, AllocatorKind kind, MemoryReport& report);

}  // namespace steptime::sim
