// Peak memory, from the allocations of a Program.
//
//   allocated = the high-water mark
//   reserved  = allocated + a share of the model state + a share of the rest, which the caching allocator holds unused
//   device    = reserved + the GPU's context
//
// An allocator that is short of room gives its cache back, so a job fits if allocated + context does, and what it
// reserves then stops at the capacity.
// The first line is checked against PyTorch 2.13's memory tracker. The shares are fitted to published peaks, and are in
// each framework's preset.
#pragma once

#include "sim/engine/program.hpp"
#include "sim/training/parallelism.hpp"
#include "topologies/gpu.hpp"

namespace steptime::sim {

struct MemoryReport {
  Bytes model_state;
  MemoryUse at_peak;
  Bytes peak_reserved;
  Bytes context;
  Bytes capacity;
  /// The host memory that offload takes on the fullest node, and a node's host memory if that is known.
  Bytes on_host;
  std::optional<Bytes> host_capacity;
  /// What the allocator would reserve on a GPU with room for it.
  Bytes reserved_with_room;

  Bytes peak_allocated() const { return at_peak.total(); }
  Bytes peak_device() const { return peak_reserved + context; }
  /// Returns the GPU memory to spare, which is negative if the job does not fit.
  Bytes headroom() const { return capacity - context - peak_allocated(); }
  bool fits_gpu() const { return headroom() >= Bytes(); }
  bool fits() const { return fits_gpu() && on_host <= host_capacity.value_or(on_host); }
  /// Whether the allocator must give its cache back to make room.
  bool is_squeezed() const { return peak_reserved < reserved_with_room; }
  /// Whether the job fits, but is squeezed or has under 5% to spare, so that fragmentation could make it fail.
  bool is_tight() const { return fits() && (is_squeezed() || headroom() * 20 < capacity); }
  Category largest() const;
};

MemoryReport measure_memory(const Program& program, Bytes model_state, const AllocatorSlack& slack,
                            const topologies::Gpu& gpu);

}  // namespace steptime::sim
