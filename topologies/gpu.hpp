#pragma once

#include <optional>
#include <string>

#include "core/number_format.hpp"

namespace steptime::topologies {

/// What well-tuned kernels reach. Rates are shares of the peak, in a burst that is too short for the power limit to
/// act. sim/compute/roofline.hpp and device_times.hpp have the equations.
struct KernelEfficiency {
  double best_matrix = 1;
  /// The same share in fp32, which does not use the tensor cores.
  double fp32_matrix = 1;
  /// The share of `best_matrix` that the power limit leaves to an endless run of large matmuls.
  double sustained = 1;
  /// The share of its rated power that the GPU draws while its tensor cores are idle.
  double base_power = 0;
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
  /// The rate of cuDNN's attention over FlashAttention-3's.
  double cudnn_speedup = 1;
  /// Backward's rate over forward's: for FlashAttention 1 and 2, and for version 3 and cuDNN.
  double flash_2_backward = 1;
  double flash_3_backward = 1;
  /// What is left of backward's rate for heads wider than 128.
  double wide_backward = 1;
  double memory = 1;
  /// The rate of kernels that PyTorch cannot vectorise, over a pointwise kernel's.
  double strided = 1;
  /// A norm's rate over a pointwise kernel's, and the same for the backward kernels of PyTorch's own norms.
  double norm = 1;
  double norm_backward = 1;
  /// The device's pause between two kernels.
  Duration gap;

  /// The shares of their rates alone that matmuls and memory-bound kernels keep within a real step, whose operands draw
  /// more power than a benchmark's and whose caches are colder.
  double step_rate = 1;
  double step_memory = 1;
  /// These multiply times within a step, and are 1 unless a calibration or the scenario sets them. The first applies to
  /// the GPU and the host alike.
  double step_factor = 1;
  double matmul_factor = 1;
  double attention_factor = 1;
  double memory_factor = 1;
  double host_factor = 1;
  double offload_factor = 1;

  // These set the cost of awkward shapes.
  Count tile = 1;
  double depth = 0;
  double wave = 0;
  Duration tail;
  double unaligned = 1;
  double expert_loading = 1;
  double flash_keys = 0;
  double flash_width = 0;
  Duration flash_setup;
  /// The share of a small kernel's traffic that the L2 cache serves, and the cache's rate per multiprocessor.
  double cached = 0;
  Bandwidth cache_rate;

  // These are the host's overheads.
  Duration launch;
  Duration dispatch;
  /// The multiple of its preset's times that a framework's hooks take on this GPU's usual host.
  double hook_factor = 1;
  /// The standard deviation of GPUs' times for the same work, as a share of the mean.
  double spread = 0;

  /// Returns the constants for a kernel that is timed alone, outside any step.
  KernelEfficiency alone() const {
    KernelEfficiency own = *this;
    own.step_rate = own.step_memory = 1;
    own.step_factor = own.matmul_factor = own.attention_factor = own.memory_factor = 1;
    return own;
  }
};

/// The preset that stands for a host core.
inline constexpr std::string_view host_gpu = "cpu";

struct Gpu {
  std::string name;
  std::string generation;
  Bytes memory;
  /// The memory that the driver and the libraries hold outside the framework's allocator, apart from NCCL's buffers.
  Bytes context;
  /// What the matmul library takes from the allocator for each thread and stream.
  Bytes workspace;
  /// This multiplies the size of all that a step allocates and frees. It is 1 unless a calibration sets it.
  double allocation_factor = 1;
  Bandwidth memory_bandwidth;
  int multiprocessors = 1;
  /// The size of the last level of cache.
  Bytes cache;
  /// The dense peak rates. A format that the GPU lacks has zero, except that without TF32, `tf32` is the fp32 rate.
  FlopRate fp32, tf32, bf16, fp16, fp8, mxfp8, nvfp4;
  /// The power cap divided by the rated power.
  double power_share = 1;
  /// If this is set, one flat share of peak replaces the roofline.
  std::optional<double> flat_efficiency;
  KernelEfficiency kernels;
  /// Where the kernels' rates come from, if no 16-bit matmul was measured on this GPU.
  std::string borrows_from;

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
  /// The GPUs whose copies to and from the host share one cable, and whether their collectives cross the slot too.
  int gpus_per_switch = 1;
  bool collectives_cross_slot = false;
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
