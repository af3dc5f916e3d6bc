// A kernel takes the longer of its arithmetic and its memory traffic (Williams, Waterman and Patterson, 2009), and then
// a short gap before the next:
//
//   time = max(FLOPs / (efficiency * peak * sqrt(power cap / rated power)), bytes / (efficiency * bandwidth)) + gap
//
// The efficiencies come from the GPU's preset, by kind of kernel, and fall with its shape:
//
//   (m x k) by (k x n)   m and n are rounded up to whole tiles; filling and draining a tile is as long as `depth` more
//                        of k; the last wave of tiles adds `tail`; and a k or n that is no multiple of 8 leaves
//                        `unaligned` of the rate
//   flash attention      each query pays for `flash_keys` more keys, and softmax costs as much as `flash_width` more
//                        of the head's width; the efficiency is that of a head of 128 on endless keys
//
// The host takes `dispatch` for each operator that Python runs, and `launch` for each kernel.
//
// N GPUs in lockstep go at the pace of the slowest, which is expected to take 1 + spread * sqrt(2 ln N) times as long.
// A calibration may scale all of that by one factor, though never past the peak rate.
// With a flat efficiency, a model's kernels take their useful FLOPs over that share of peak, and nothing more.
#pragma once

#include <span>

#include "models/graph.hpp"
#include "topologies/gpu.hpp"

namespace steptime {

class Roofline {
 public:
  /// For one of `ranks` GPUs in lockstep, on which everything takes `slowdown` times as long.
  explicit Roofline(Gpu gpu, double slowdown = 1, int ranks = 1);

  /// For a model's own kernels.
  Duration time(std::span<const Kernel> kernels) const;
  /// For a framework's copies and updates.
  Duration streaming_time(Bytes traffic, int launches = 1) const;
  /// The time of the useful FLOPs at the peak rate, of which MFU is the share of a step.
  Duration time_at_peak(std::span<const Kernel> kernels) const;

  /// Between the GPU and its host, over PCIe.
  Duration transfer_time(Bytes size) const { return (size / gpu_.pcie_bandwidth).scaled(1 / gpu_.transfer_efficiency); }

  // The host's times.
  Duration host_streaming_time(Bytes traffic) const { return traffic / gpu_.host_bandwidth; }
  Duration launch_time(int kernels) const { return on_host(gpu_.kernels.launch * kernels); }
  Duration dispatch_time() const { return on_host(gpu_.kernels.dispatch); }
  /// For a collective.
  Duration call_time() const { return dispatch_time() + launch_time(1); }

 private:
  Duration on_host(Duration usual) const;
  double seconds_of(const Kernel& kernel) const;
  double roofline_seconds(const Kernel& kernel) const;
  double flop_rate(const Kernel& kernel) const;

  Gpu gpu_;
  double slowdown_;
  double step_factor_;
};

}  // namespace steptime
