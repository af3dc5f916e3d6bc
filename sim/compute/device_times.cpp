#include "sim/compute/device_times.hpp"

#include <algorithm>
#include <cmath>

#include "sim/compute/roofline.hpp"

namespace steptime::sim {
namespace {

double factor_of(const models::Kernel& kernel, const topologies::KernelEfficiency& kernels) {
  if (std::holds_alternative<models::Elementwise>(kernel)) return kernels.memory_factor / kernels.step_memory;
  return std::holds_alternative<models::FlashAttention>(kernel) ? kernels.attention_factor
                                                                : kernels.matmul_factor / kernels.step_rate;
}

}  // namespace

DeviceTimes::DeviceTimes(topologies::Gpu gpu, double slowdown, int ranks)
    : gpu_(std::move(gpu)),
      kernels_(std::make_unique<Roofline>(gpu_)),
      slowdown_(slowdown),
      step_factor_(gpu_.kernels.step_factor * (1 + gpu_.kernels.spread * std::sqrt(2 * std::log(ranks)))) {}

Duration DeviceTimes::on_host(Duration nominal) const {
  return gpu_.flat_efficiency ? Duration() : nominal.scaled(step_factor_ * gpu_.kernels.host_factor * slowdown_);
}

double DeviceTimes::clock_under(const KernelTime& load) const {
  if (load.total == Seconds()) return 1;
  const double at_full_load = 1 / (gpu_.kernels.sustained * gpu_.kernels.sustained);
  const double power = std::lerp(gpu_.kernels.base_power, at_full_load, std::min(1.0, load.at_full_load / load.total));
  return std::min(1.0, std::sqrt(gpu_.power_share / power));
}

Duration DeviceTimes::modelled_time(const models::Kernel& kernel, double clock) const {
  const double time =
      kernels_->time_alone(kernel, clock).total.count() * step_factor_ * factor_of(kernel, gpu_.kernels);
  return from_seconds(std::max(time, seconds(time_at_peak(kernel))) * slowdown_);
}

Duration DeviceTimes::transfer_time(Bytes size, Bytes collective) const {
  const Bytes through_slot = size * gpu_.gpus_per_switch + (gpu_.collectives_cross_slot ? collective : Bytes());
  return (through_slot / gpu_.pcie_bandwidth).scaled(gpu_.kernels.offload_factor / gpu_.transfer_efficiency);
}

Duration DeviceTimes::time(const models::Kernel& kernel, double clock) const {
  if (const auto* stated = std::get_if<models::StatedKernel>(&kernel))
    return from_seconds(seconds(stated->time) * slowdown_);
  if (!gpu_.flat_efficiency) return modelled_time(kernel, clock);
  return from_seconds(seconds(time_at_peak(kernel)) / *gpu_.flat_efficiency * slowdown_);
}

Duration DeviceTimes::streaming_time(Bytes traffic, int launches) const {
  return modelled_time(models::Elementwise{traffic, launches}, 1);
}

Duration DeviceTimes::time_at_peak(const models::KernelWork& work) const {
  return work.useful_flops > 0 ? from_seconds(work.useful_flops / real(gpu_.peak(work.format).count())) : Duration();
}

}  // namespace steptime::sim
