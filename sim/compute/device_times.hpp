// The times of one rank's GPU and its host within a step.
//
// A KernelModel says how long a kernel takes alone. Large matmuls would draw more than the GPU's rated power, so the
// clock falls until they do not. Power is taken to grow as the square of the clock, and in a line with the load, which
// is the share of the time that the FLOPs would take at the best matmul's rate:
//
//   power / rated power = base + load * (1 / sustained^2 - base)        clock = min(1, sqrt(power cap / power))
//
// Within a step, matmuls keep `step_rate` of that rate, and memory-bound kernels `step_memory` of theirs.
// N GPUs in lockstep go at the pace of the slowest, which is expected to take 1 + spread * sqrt(2 ln N) times as long.
// A calibration may scale each kind of time, though never past the peak rate. With a flat efficiency, a model's kernels
// take their useful FLOPs over that share of peak, and nothing more.
//
// The host takes `dispatch` for each operator that Python runs, and `launch` for each kernel. A framework's hooks take
// `hook_factor` times what its preset says.
#pragma once

#include <chrono>
#include <memory>

#include "models/kernels/kernel.hpp"
#include "topologies/gpu.hpp"

namespace steptime::sim {

/// A time that has not yet been rounded to the clock's picoseconds.
using Seconds = std::chrono::duration<double>;

struct KernelTime {
  Seconds total{};
  /// The time that the FLOPs would take at the best matmul's rate.
  Seconds at_full_load{};

  KernelTime& operator+=(const KernelTime& other) {
    total += other.total;
    at_full_load += other.at_full_load;
    return *this;
  }
};

class KernelModel {
 public:
  virtual ~KernelModel() = default;

  /// The time of a kernel that has the GPU to itself, at this share of the full clock. It is zero for a stated kernel
  /// and a collective.
  virtual KernelTime time_alone(const models::Kernel& kernel, double clock) const = 0;
};

class DeviceTimes {
 public:
  /// Models one of `ranks` GPUs in lockstep, on which everything takes `slowdown` times as long.
  explicit DeviceTimes(topologies::Gpu gpu, double slowdown = 1, int ranks = 1);

  const topologies::Gpu& gpu() const { return gpu_; }

  KernelTime time_at_full_clock(const models::Kernel& kernel) const { return kernels_->time_alone(kernel, 1); }
  /// The share of the full clock that the GPU keeps up while it repeats kernels with these times at the full clock.
  double clock_under(const KernelTime& load) const;
  /// The time of one of a model's own kernels, at this share of the full clock.
  Duration time(const models::Kernel& kernel, double clock) const;
  /// The time of a kernel that is repeated on its own.
  Duration time(const models::Kernel& kernel) const { return time(kernel, clock_under(time_at_full_clock(kernel))); }
  /// The time of a framework's copy or update.
  Duration streaming_time(Bytes traffic, int launches = 1) const;
  /// The time of the useful FLOPs at the peak rate. MFU is this time's share of a step.
  Duration time_at_peak(const models::KernelWork& work) const;
  Duration time_at_peak(const models::Kernel& kernel) const { return time_at_peak(models::work_of(kernel)); }
  /// The time of a copy between the GPU and its host. It shares the slot with `collective` bytes, if collectives use
  /// PCIe.
  Duration transfer_time(Bytes size, Bytes collective = {}) const;

  // These are the host's times.
  Duration host_streaming_time(Bytes traffic) const {
    return (traffic / gpu_.host_bandwidth).scaled(gpu_.kernels.offload_factor);
  }
  Duration launch_time(int kernels) const { return on_host(gpu_.kernels.launch * kernels); }
  Duration dispatch_time() const { return on_host(gpu_.kernels.dispatch); }
  Duration hook_time(Duration nominal) const { return on_host(nominal.scaled(gpu_.kernels.hook_factor)); }
  /// The time to issue a collective.
  Duration call_time() const { return dispatch_time() + launch_time(1); }

 private:
  Duration on_host(Duration nominal) const;
  Duration modelled_time(const models::Kernel& kernel, double clock) const;

  topologies::Gpu gpu_;
  std::unique_ptr<const KernelModel> kernels_;
  double slowdown_;
  double step_factor_;
};

}  // namespace steptime::sim
