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
//   experts' matmuls     each expert has its own tiles, and the arithmetic waits for its weights to be loaded, so that
//                        the rate follows the rows per expert
//   flash attention      each query pays for `flash_keys` more keys, and softmax costs as much as `flash_width` more
//                        of the head's width; the efficiency is that of a head of 128 on endless keys
// cuDNN's attention is taken to run at FlashAttention-3's rate.
#pragma once

#include <span>

#include "sim/compute/device_times.hpp"
#include "topologies/gpu.hpp"

namespace steptime::sim {

class Roofline final : public KernelModel {
 public:
  explicit Roofline(topologies::Gpu gpu) : gpu_(std::move(gpu)) {}

  Seconds time_alone(const models::Kernel& kernel) const override;

 private:
  double flop_rate(const models::Kernel& kernel, NumberFormat format) const;

  topologies::Gpu gpu_;
};

}  // namespace steptime::sim
