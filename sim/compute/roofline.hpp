// A kernel takes the longer of its arithmetic and its memory traffic (Williams, Waterman and Patterson, 2009), and then
// a short gap before the next:
//
//   time = max(FLOPs / (efficiency * peak * sqrt(power cap / rated power)), bytes / (efficiency * bandwidth)) + gap
//
// The efficiencies come from the GPU's preset, by kind of kernel. The host is assumed to keep the GPU's queue full.
// A calibration may scale all of that by one factor, though never past the peak rate.
// With a flat efficiency, a model's kernels take their useful FLOPs over that share of peak, and nothing more.
#pragma once

#include <span>

#include "models/graph.hpp"
#include "topologies/gpu.hpp"

namespace steptime {

class Roofline {
 public:
  /// Every kernel takes `slowdown` times as long.
  explicit Roofline(Gpu gpu, double slowdown = 1) : gpu_(std::move(gpu)), slowdown_(slowdown) {}

  /// For a model's own kernels.
  Duration time(std::span<const Kernel> kernels) const;
  /// For a framework's copies and updates.
  Duration streaming_time(Bytes traffic, int launches = 1) const;
  /// The time of the useful FLOPs at the peak rate, of which MFU is the share of a step.
  Duration time_at_peak(std::span<const Kernel> kernels) const;

 private:
  double seconds_of(const Kernel& kernel) const;
  double roofline_seconds(const Kernel& kernel) const;
  double flop_rate(const Kernel& kernel) const;

  Gpu gpu_;
  double slowdown_;
};

}  // namespace steptime
