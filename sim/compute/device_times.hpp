// The times of one rank's GPU and its host within a step.
//
// A KernelModel says how long a kernel takes alone. N GPUs in lockstep go at the pace of the slowest, which is expected
// to take 1 + spread * sqrt(2 ln N) times as long. A calibration may scale all of that by one factor, though never past
// the peak rate. With a flat efficiency, a model's kernels take their useful FLOPs over that share of peak, and nothing
// more.
//
// The host takes `dispatch` for each operator that Python runs, and `launch` for each kernel.
#pragma once

#include <chrono>
#include <memory>

#include "models/kernels/kernel.hpp"
#include "topologies/gpu.hpp"

namespace steptime::sim {

/// A time that has not yet been rounded to the clock's picoseconds.
using Seconds = std::chrono::duration<double>;

class KernelModel {
 public:
  virtual ~KernelModel() = default;

  /// The time of a kernel that has the GPU to itself. It is never asked about a stated kernel or a collective.
  virtual Seconds time_alone(const models::Kernel& kernel) const = 0;
};

class DeviceTimes {
 public:
  /// Models one of `ranks` GPUs in lockstep, on which everything takes `slowdown` times as long.
  explicit DeviceTimes(topologies::Gpu gpu, double slowdown = 1, int ranks = 1);

  /// The time of one of a model's own kernels.
  Duration time(const models::Kernel& kernel) const;
  /// The time of a framework's copy or update.
  Duration streaming_time(Bytes traffic, int launches = 1) const;
  /// The time of the useful FLOPs at the peak rate. MFU is this time's share of a step.
  Duration time_at_peak(const models::Kernel& kernel) const;
  /// The time of a copy between the GPU and its host, over PCIe.
  Duration transfer_time(Bytes size) const { return (size / gpu_.pcie_bandwidth).scaled(1 / gpu_.transfer_efficiency); }

  // These are the host's times.
  Duration host_streaming_time(Bytes traffic) const { return traffic / gpu_.host_bandwidth; }
  Duration launch_time(int kernels) const { return on_host(gpu_.kernels.launch * kernels); }
  Duration dispatch_time() const { return on_host(gpu_.kernels.dispatch); }
  /// The time to issue a collective.
  Duration call_time() const { return dispatch_time() + launch_time(1); }

 private:
  Duration on_host(Duration nominal) const;
  Duration modelled_time(const models::Kernel& kernel) const;

  topologies::Gpu gpu_;
  std::unique_ptr<const KernelModel> kernels_;
  double slowdown_;
  double step_factor_;
};

}  // namespace steptime::sim
