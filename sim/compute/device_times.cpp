#include "sim/compute/device_times.hpp"

#include <algorithm>
#include <cmath>

#include "sim/compute/roofline.hpp"

namespace steptime::sim {

DeviceTimes::DeviceTimes(topologies::Gpu gpu, double slowdown, int ranks)
    : gpu_(std::move(gpu)),
      kernels_(std::make_unique<Roofline>(gpu_)),
      slowdown_(slowdown),
      step_factor_(gpu_.kernels.step_factor * (1 + gpu_.kernels.spread * std::sqrt(2 * std::log(ranks)))) {}

Duration DeviceTimes::on_host(Duration nominal) const {
  return gpu_.flat_efficiency ? Duration() : nominal.scaled(step_factor_ * slowdown_);
}

Duration DeviceTimes::modelled_time(const models::Kernel& kernel) const {
  return from_seconds(std::max(kernels_->time_alone(kernel).count() * step_factor_, seconds(time_at_peak(kernel))) *
                      slowdown_);
}

Duration DeviceTimes::time(const models::Kernel& kernel) const {
  if (const auto* stated = std::get_if<models::StatedKernel>(&kernel))
    return from_seconds(seconds(stated->time) * slowdown_);
  if (!gpu_.flat_efficiency) return modelled_time(kernel);
  return from_seconds(seconds(time_at_peak(kernel)) / *gpu_.flat_efficiency * slowdown_);
}

Duration DeviceTimes::streaming_time(Bytes traffic, int launches) const {
  return modelled_time(models::Elementwise{traffic, launches});
}

Duration DeviceTimes::time_at_peak(const models::Kernel& kernel) const {
  const models::KernelWork work = models::work_of(kernel);
  return work.useful_flops > 0 ? from_seconds(work.useful_flops / real(gpu_.peak(work.format).count())) : Duration();
}

}  // namespace steptime::sim
