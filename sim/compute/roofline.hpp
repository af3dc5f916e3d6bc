// A kernel's time follows from its arithmetic and its memory traffic, as in the roofline (Williams, Waterman and
// Patterson, 2009), but with a rounded corner, since the two overlap imperfectly:
//
//   time = hypot(FLOPs / (efficiency * peak * clock), bytes / (efficiency * bandwidth)) + gap
//
// The efficiencies come from the GPU's preset, by kind of kernel, and fall with its shape:
//
//   (m x k) by (k x n)   m and n are rounded up to whole tiles; filling and draining a tile is as long as `depth` more
//                        of k; blocks of 128 x 128 run in waves over the multiprocessors, and `wave` of those that the
//                        last one leaves idle are paid for; each launch adds `tail`; and a k or n that is no multiple
//                        of 8 leaves `unaligned` of the tensor cores' rate
//   experts' matmuls     each expert has its own tiles, and the arithmetic waits for `expert_loading` of the time that
//                        its weights take to load, so that the rate follows the rows per expert
//   flash attention      each query pays for `flash_keys` more keys, softmax costs as much as `flash_width` more of the
//                        head's width, and each launch adds `flash_setup`; the efficiency is that of forward with a
//                        head of 128 on endless keys. Backward runs out of registers on wider heads
//   memory traffic       the cache serves `cached` of it, times 1 / (1 + (bytes per launch / the cache's size)^2)
//
// The constants are fitted to measured kernels by `./dev bench kernels`.
#pragma once

#include "sim/compute/device_times.hpp"
#include "topologies/gpu.hpp"

namespace steptime::sim {

class Roofline final : public KernelModel {
 public:
  explicit Roofline(topologies::Gpu gpu) : gpu_(std::move(gpu)) {}

  KernelTime time_alone(const models::Kernel& kernel, double clock) const override;

 private:
  bool uses_tensor_cores(NumberFormat format) const { return gpu_.peak(format) != gpu_.fp32; }
  /// The rate of the best matmul, which draws the most power.
  double best_rate(NumberFormat format) const;
  double flop_rate(const models::Kernel& kernel, NumberFormat format) const;
  double matmul_share(const models::Matmul& matmul) const;
  double streaming_time(const models::Kernel& kernel, const models::KernelWork& work) const;

  topologies::Gpu gpu_;
};

}  // namespace steptime::sim
