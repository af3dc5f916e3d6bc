#include "sim/compute/roofline.hpp"

#include <algorithm>
#include <cmath>

namespace steptime::sim {

namespace {

constexpr double usual_head_size = 128;

double matmul_share(const models::MatmulShape& shape, const topologies::KernelEfficiency& shares) {
  if (shape.flops() == 0) return 1;
  const auto filled = [&](Count extent) { return real(extent) / real(round_up(extent, shares.tile)); };
  const bool is_aligned = shape.inner % models::aligned_elements == 0 && shape.columns % models::aligned_elements == 0;
  return filled(shape.rows) * filled(shape.columns) / (1 + shares.depth / real(shape.inner)) *
         (is_aligned ? 1 : shares.unaligned);
}

double flash_share(const models::FlashAttention& attention, const topologies::KernelEfficiency& shares) {
  const auto with_softmax = [&](double head_size) { return 1 + shares.flash_width / head_size; };
  return with_softmax(usual_head_size) / with_softmax(real(attention.shape.head_size)) /
         (1 + shares.flash_keys / real(attention.keys()));
}

double implementation_share(models::Attention implementation, const topologies::KernelEfficiency& shares) {
  if (implementation == models::Attention::flash_2) return shares.flash_2;
  const double share = implementation == models::Attention::flash_1 ? shares.flash_1 : shares.flash_3;
  return share > 0 ? share : shares.flash_2;
}

}  // namespace

double Roofline::flop_rate(const models::Kernel& kernel, NumberFormat format) const {
  const topologies::KernelEfficiency& shares = gpu_.kernels;
  const double peak = real(gpu_.peak(format).count());
  const double peak_16_bit = real(gpu_.fp16.count());
  if (const auto* attention = std::get_if<models::FlashAttention>(&kernel))
    return peak * implementation_share(attention->implementation, shares) * flash_share(*attention, shares);
  // Without tensor cores, nothing keeps a convolution from the peak rate but power.
  if (std::holds_alternative<models::Convolution>(kernel))
    return std::min(peak * shares.sustained, peak_16_bit * shares.convolution);
  const double speedup = format == NumberFormat::nvfp4 ? shares.fp4_speedup : shares.fp8_speedup;
  const double reachable = is_scaled(format) ? std::min(peak, peak_16_bit * speedup) : peak;
  return reachable * shares.best_matrix * shares.sustained *
         matmul_share(std::get<models::Matmul>(kernel).shape, shares);
}

Seconds Roofline::time_alone(const models::Kernel& kernel) const {
  const topologies::KernelEfficiency& shares = gpu_.kernels;
  const models::KernelWork work = models::work_of(kernel);
  const double arithmetic = work.flops > 0
                                ? work.flops / (flop_rate(kernel, work.format) * std::sqrt(gpu_.power_share)) +
                                      seconds(shares.tail) * work.launches
                                : 0;
  const auto streaming = [&](Bytes size) {
    return real(size.count()) / (real(gpu_.memory_bandwidth.count()) * shares.memory);
  };
  const auto* matmul = std::get_if<models::Matmul>(&kernel);
  const double loading = matmul != nullptr ? streaming(matmul->expert_weights) : 0;
  return Seconds(std::max(arithmetic + loading, streaming(work.traffic)) + seconds(shares.gap) * work.launches);
}

}  // namespace steptime::sim
