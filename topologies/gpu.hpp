#pragma once

#include <optional>
#include <string>

#include "core/number_format.hpp"

namespace steptime::topologies {

/// What well-tuned kernels reach, as shares of the peak rate.
struct KernelEfficiency {
  double best_matrix = 1;
  /// The share of `best_matrix` that the large matmuls of a real step sustain.
  double sustained = 1;
  /// An 8-bit and a 4-bit matmul's rate over a 16-bit matmul's.
  double fp8_speedup = 1;
  double fp4_speedup = 1;
  /// Convolutions' share of the 16-bit peak. It caps their rate in every format.
  double convolution = 1;
  /// FlashAttention-1's share of peak. It is zero where no data tells the two versions apart, and `flash_2` applies.
  double flash_1 = 0;
  double flash_2 = 1;
  /// FlashAttention-3's share of peak. It is zero where that kernel does not run, and cuDNN's attention then has the
  /// rate of `flash_2`.
  double flash_3 = 0;
  double memory = 1;
  /// The device's pause between two kernels.
  Duration gap;
  /// The time of a real step's kernels, as a multiple of the roofline's time.
  double step_factor = 1;

  // These set the cost of awkward shapes and the host's overheads. sim/compute/roofline.hpp has the equations.
  Count tile = 1;
  double depth = 0;
  Duration tail;
  double unaligned = 1;
  double flash_keys = 0;
  double flash_width = 0;
  Duration launch;
  Duration dispatch;
  /// The standard deviation of GPUs' times for the same work, as a share of the mean.
  double spread = 0;
};

/// The preset that stands for a host core.
inline constexpr std::string_view host_gpu = "cpu";

struct Gpu {
  std::string name;
  std::string generation;
  Bytes memory;
  /// The memory that the driver, the libraries and NCCL hold outside the framework's allocator.
  Bytes context;
  Bandwidth memory_bandwidth;
  /// The dense peak rates. A format that the GPU lacks has zero, except that without TF32, `tf32` is the fp32 rate.
  FlopRate fp32, tf32, bf16, fp16, fp8, mxfp8, nvfp4;
  /// The power cap divided by the rated power.
  double power_share = 1;
  /// If this is set, one flat share of peak replaces the roofline.
  std::optional<double> flat_efficiency;
  KernelEfficiency kernels;

  std::string default_fabric;
  /// NVLink bridges make a mesh of up to this many cards, in place of the usual fabric.
  int bridged_gpus = 0;
  /// The bandwidth of all NVLink or Infinity Fabric ports together. It is zero if the GPU has none.
  Bandwidth link_bandwidth;
  Bandwidth one_link;
  /// The shares of `link_bandwidth` that NCCL's rings and NVLS reach; the second is zero without NVLS.
  double link_efficiency = 1;
  double multicast_efficiency = 0;
  /// The default for Fabric::drift.
  Duration link_drift;
  /// The GPUs of a fully populated mesh, among which the ports are divided.
  int mesh_size = 4;
  Bandwidth pcie_bandwidth;
  /// The share of `pcie_bandwidth` that copies to and from the host reach.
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
      case NumberFormat::mxfp8:
        return mxfp8;
      case NumberFormat::nvfp4:
        return nvfp4;
    }
    return {};
  }
};

}  // namespace steptime::topologies
