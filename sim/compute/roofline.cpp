#include "sim/compute/roofline.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace steptime::sim {

namespace {

constexpr Count usual_head_size = 128;
/// The side of the block of a matmul's output that one multiprocessor computes.
constexpr Count block_side = 128;
/// The load of the best fp32 matmul, which leaves the tensor cores idle. It is an estimate.
constexpr double fp32_load = 0.5;

double flash_share(const models::FlashAttention& attention, const topologies::KernelEfficiency& shares) {
  using enum models::Attention;
  const bool is_newer =
      (attention.implementation == flash_3 || attention.implementation == cudnn) && shares.flash_3 > 0;
  double share = attention.implementation == flash_1 && shares.flash_1 > 0 ? shares.flash_1 : shares.flash_2;
  if (is_newer) share = shares.flash_3 * (attention.implementation == cudnn ? shares.cudnn_speedup : 1);
  // FlashAttention-1's blocks are sized for heads of 64.
  const Count widest = attention.implementation == flash_1 ? usual_head_size / 2 : usual_head_size;
  Count width = (attention.shape.head_size + attention.shape.value_size()) / 2;
  if (attention.is_backward) {
    share *=
        (is_newer ? shares.flash_3_backward : shares.flash_2_backward) * (width > widest ? shares.wide_backward : 1);
    width = std::min(width, widest);
  }
  const auto with_softmax = [&](Count head_size) { return 1 + shares.flash_width / real(head_size); };
  return share * with_softmax(usual_head_size) / with_softmax(width) / (1 + shares.flash_keys / real(attention.keys()));
}

}  // namespace

double Roofline::matmul_share(const models::Matmul& matmul) const {
  const topologies::KernelEfficiency& shares = gpu_.kernels;
  const models::MatmulShape& shape = matmul.shape;
  const auto filled = [&](Count extent) { return real(extent) / real(round_up(extent, shares.tile)); };
  const double blocks = real(divide_up(shape.rows, block_side * matmul.total_pieces)) *
                        real(divide_up(shape.columns, block_side)) * (matmul.is_sequential ? 1 : real(matmul.batches));
  const double idle = std::ceil(blocks / gpu_.multiprocessors) * gpu_.multiprocessors / blocks - 1;
  const bool is_aligned = !uses_tensor_cores(matmul.format) || (shape.inner % models::aligned_elements == 0 &&
                                                                shape.columns % models::aligned_elements == 0);
  return filled(shape.rows) * filled(shape.columns) / (1 + shares.depth / real(shape.inner)) /
         (1 + shares.wave * idle) * (is_aligned ? 1 : shares.unaligned);
}

double Roofline::best_rate(NumberFormat format) const {
  const topologies::KernelEfficiency& shares = gpu_.kernels;
  const double peak = real(gpu_.peak(format).count());
  if (!uses_tensor_cores(format)) return peak * shares.fp32_matrix;
  if (!is_scaled(format)) return peak * shares.best_matrix;
  const double speedup = format == NumberFormat::nvfp4 ? shares.fp4_speedup : shares.fp8_speedup;
  return std::min(peak, real(gpu_.fp16.count()) * speedup * shares.best_matrix);
}

double Roofline::flop_rate(const models::Kernel& kernel, NumberFormat format) const {
  const topologies::KernelEfficiency& shares = gpu_.kernels;
  const double peak = real(gpu_.peak(format).count());
  if (const auto* attention = std::get_if<models::FlashAttention>(&kernel))
    return peak * flash_share(*attention, shares);
  if (std::holds_alternative<models::Convolution>(kernel))
    return std::min(best_rate(format), real(gpu_.fp16.count()) * shares.convolution);
  return best_rate(format) * matmul_share(std::get<models::Matmul>(kernel));
}

double Roofline::streaming_time(const models::Kernel& kernel, const models::KernelWork& work) const {
  const topologies::KernelEfficiency& shares = gpu_.kernels;
  const double bytes = real(work.traffic.count());
  const double bandwidth = real(gpu_.memory_bandwidth.count());
  double time = bytes / (bandwidth * shares.memory);
  if (const auto* elementwise = std::get_if<models::Elementwise>(&kernel))
    time /= std::array{1.0, shares.strided, shares.norm, shares.norm_backward}.at(
        static_cast<std::size_t>(elementwise->kind));
  const double cache_bandwidth = real(shares.cache_rate.count()) * gpu_.multiprocessors;
  if (cache_bandwidth <= bandwidth || gpu_.cache == Bytes() || bytes == 0) return time;
  const double overflow = bytes / work.launches / real(gpu_.cache.count());
  return time * (1 - shares.cached / (1 + overflow * overflow) * (1 - bandwidth / cache_bandwidth));
}

KernelTime Roofline::time_alone(const models::Kernel& kernel, double clock) const {
  const topologies::KernelEfficiency& shares = gpu_.kernels;
  const models::KernelWork work = models::work_of(kernel);
  const double streaming = streaming_time(kernel, work);
  if (work.flops == 0) return {Seconds(streaming + seconds(shares.gap) * work.launches)};

  double arithmetic = work.flops / (flop_rate(kernel, work.format) * clock);
  if (const auto* matmul = std::get_if<models::Matmul>(&kernel))
    arithmetic += shares.expert_loading * real(matmul->expert_weights.count()) /
                  (real(gpu_.memory_bandwidth.count()) * shares.memory);
  const Duration fixed =
      shares.gap + (std::holds_alternative<models::FlashAttention>(kernel) ? shares.flash_setup : shares.tail);
  return {
      .total = Seconds(std::sqrt(arithmetic * arithmetic + streaming * streaming) + seconds(fixed) * work.launches),
      .at_full_load = Seconds(work.flops / best_rate(work.format) * (uses_tensor_cores(work.format) ? 1 : fp32_load))};
}

}  // namespace steptime::sim
