#include "sim/compute/roofline.hpp"

#include <algorithm>
#include <cmath>

namespace steptime {

namespace {

constexpr double usual_head_size = 128;

double product_share(const ProductShape& shape, const KernelEfficiency& shares) {
  if (shape.flops() == 0) return 1;
  const auto filled = [&](Count extent) { return real(extent) / real(round_up(extent, shares.tile)); };
  const bool is_aligned = shape.inner % aligned_elements == 0 && shape.columns % aligned_elements == 0;
  return filled(shape.rows) * filled(shape.columns) / (1 + shares.depth / real(shape.inner)) *
         (is_aligned ? 1 : shares.unaligned);
}

double flash_share(const ProductShape& shape, const KernelEfficiency& shares) {
  const auto with_softmax = [&](double head_size) { return 1 + shares.flash_width / head_size; };
  return with_softmax(usual_head_size) / with_softmax(real(shape.inner)) /
         (1 + shares.flash_keys / real(shape.columns));
}

}  // namespace

Roofline::Roofline(Gpu gpu, double slowdown, int ranks)
    : gpu_(std::move(gpu)),
      slowdown_(slowdown),
      step_factor_(gpu_.kernels.step_factor * (1 + gpu_.kernels.spread * std::sqrt(2 * std::log(ranks)))) {}

double Roofline::flop_rate(const Kernel& kernel) const {
  const KernelEfficiency& shares = gpu_.kernels;
  const double peak = real(gpu_.peak(kernel.format).count());
  const double peak_16_bit = real(gpu_.fp16.count());
  const auto attention_rate = [&](double share) {
    return peak * (share > 0 ? share : shares.flash_2) * flash_share(kernel.shape, shares);
  };
  if (kernel.kind == KernelKind::flash_1) return attention_rate(shares.flash_1);
  if (kernel.kind == KernelKind::flash_2) return attention_rate(shares.flash_2);
  if (kernel.kind == KernelKind::flash_3) return attention_rate(shares.flash_3);
  // Without tensor cores, nothing keeps a convolution from the peak rate but power.
  if (kernel.kind == KernelKind::convolution)
    return std::min(peak * shares.sustained, peak_16_bit * shares.convolution);
  const double reachable = kernel.format == NumberFormat::fp8 ? std::min(peak, peak_16_bit * shares.fp8_speedup) : peak;
  return reachable * shares.best_matrix * shares.sustained * product_share(kernel.shape, shares);
}

double Roofline::roofline_seconds(const Kernel& kernel) const {
  const KernelEfficiency& shares = gpu_.kernels;
  const double arithmetic = kernel.flops > 0 ? kernel.flops / (flop_rate(kernel) * std::sqrt(gpu_.power_share)) +
                                                   seconds(shares.tail) * kernel.launches
                                             : 0;
  const double traffic = real(kernel.traffic.count()) / (real(gpu_.memory_bandwidth.count()) * shares.memory);
  const double alone = std::max(arithmetic, traffic) + seconds(shares.gap) * kernel.launches;
  return std::max(alone * step_factor_, seconds(time_at_peak({&kernel, 1})));
}

Duration Roofline::on_host(Duration usual) const {
  return gpu_.flat_efficiency ? Duration() : usual.scaled(step_factor_ * slowdown_);
}

double Roofline::seconds_of(const Kernel& kernel) const {
  if (kernel.kind == KernelKind::stated) return seconds(kernel.stated_time);
  if (!gpu_.flat_efficiency) return roofline_seconds(kernel);
  return seconds(time_at_peak({&kernel, 1})) / *gpu_.flat_efficiency;
}

Duration Roofline::time(std::span<const Kernel> kernels) const {
  Duration total;
  for (const Kernel& kernel : kernels) total += from_seconds(seconds_of(kernel) * slowdown_);
  return total;
}

Duration Roofline::streaming_time(Bytes traffic, int launches) const {
  return from_seconds(roofline_seconds({KernelKind::memory, traffic, launches}) * slowdown_);
}

Duration Roofline::time_at_peak(std::span<const Kernel> kernels) const {
  Duration total;
  for (const Kernel& kernel : kernels) {
    if (kernel.useful_flops > 0) total += from_seconds(kernel.useful_flops / real(gpu_.peak(kernel.format).count()));
  }
  return total;
}

}  // namespace steptime
