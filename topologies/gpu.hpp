#pragma once

#include <optional>
#include <string>

#include "core/number_format.hpp"

namespace steptime::topologies {

/// What well-tuned kernels reach, as shares of the peak rate.
struct KernelEfficiency {
  double best_matrix = 1;
  /// Of `best_matrix`, what the large products of a real step keep up.
  double sustained = 1;
  /// An fp8 product's rate over a 16-bit one's.
  double fp8_speedup = 1;
  /// Of the 16-bit peak, in any format that can go so fast.
  double convolution = 1;
  /// Zero where nothing tells FlashAttention-1 from 2.
  double flash_1 = 0;
  double flash_2 = 1;
  /// Zero where FlashAttention-3 does not run. cuDNN's attention then has the rate of `flash_2`.
  double flash_3 = 0;
  double memory = 1;
  /// The device's pause between two kernels.
  Duration gap;
  /// How many times as long as the roofline says the kernels of a real step take.
  double step_factor = 1;

  // What shapes cost, and what the host does; sim/compute/roofline.hpp has the equations.
  Count tile = 1;
  double depth = 0;
  Duration tail;
  double unaligned = 1;
  double flash_keys = 0;
  double flash_width = 0;
  Duration launch;
  Duration dispatch;
  /// The standard deviation of GPUs' times for the same work, as a share.
  double spread = 0;
};

/// The preset that stands for a host core.
inline constexpr std::string_view host_gpu = "cpu";

struct Gpu {
  std::string name;
  std::string generation;
  Bytes memory;
  /// What the driver, the libraries and NCCL hold outside the framework's allocator.
  Bytes context;
  Bandwidth memory_bandwidth;
  /// Dense rates, zero for a format that the GPU lacks. Without TF32, `tf32` is the fp32 rate.
  FlopRate fp32, tf32, bf16, fp16, fp8;
  /// The power cap over the rated power.
  double power_share = 1;
  /// One flat share of peak, in place of the roofline.
  std::optional<double> flat_efficiency;
  KernelEfficiency kernels;

  std::string default_fabric;
  /// NVLink bridges make a mesh of up to this many cards, in place of the usual fabric.
  int bridged_gpus = 0;
  /// All NVLink or Infinity Fabric ports together; zero without any.
  Bandwidth link_bandwidth;
  Bandwidth one_link;
  /// The shares of `link_bandwidth` that NCCL's rings and NVLS reach; the second is zero without NVLS.
  double link_efficiency = 1;
  double multicast_efficiency = 0;
  /// See Fabric::drift.
  Duration link_drift;
  /// The GPUs of a fully populated mesh, among which the ports are divided.
  int mesh_size = 4;
  Bandwidth pcie_bandwidth;
  /// The share of that which copies to and from the host reach.
  double transfer_efficiency = 1;
  /// What this GPU's process gets of the host's memory bandwidth.
  Bandwidth host_bandwidth;

  bool is_host() const { return name == host_gpu; }

  FlopRate peak(NumberFormat format) const {
    switch (format) {
      case NumberFormat::fp32:
        return fp32;
      case NumberFormat::tf32:
        return tf32;
      case NumberFormat::bf16:
        return bf16;
      case NumberFormat::fp16:
        return fp16;
      case NumberFormat::fp8:
        return fp8;
    }
    return {};
  }
};

}  // namespace steptime::topologies
