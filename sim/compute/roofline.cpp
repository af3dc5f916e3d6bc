#include "sim/compute/roofline.hpp"

#include <algorithm>
#include <cmath>

namespace steptime {

double Roofline::flop_rate(const Kernel& kernel) const {
  const KernelEfficiency& shares = gpu_.kernels;
  const double peak = real(gpu_.peak(kernel.format).count());
  if (kernel.kind == KernelKind::convolution) return peak * shares.convolution;
  if (kernel.kind == KernelKind::flash_2) return peak * shares.flash_2;
  if (kernel.kind == KernelKind::flash_3) return peak * shares.flash_3;
  const double reachable =
      kernel.format == NumberFormat::fp8 ? std::min(peak, real(gpu_.fp16.count()) * shares.fp8_speedup) : peak;
  return reachable * shares.best_matrix * shares.sustained;
}

double Roofline::roofline_seconds(const Kernel& kernel) const {
  const double arithmetic = kernel.flops > 0 ? kernel.flops / (flop_rate(kernel) * std::sqrt(gpu_.power_share)) : 0;
  const double traffic = real(kernel.traffic.count()) / (real(gpu_.memory_bandwidth.count()) * gpu_.kernels.memory);
  const double alone = std::max(arithmetic, traffic) + seconds(gpu_.kernels.gap) * kernel.launches;
  return std::max(alone * gpu_.kernels.step_factor, seconds(time_at_peak({&kernel, 1})));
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
