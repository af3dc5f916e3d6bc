// A Tape timed on one GPU, with each buffer allocated where it is written and freed after its last read.
#pragma once

#include <vector>

#include "sim/compute/device_times.hpp"
#include "sim/training/parallelism.hpp"
#include "sim/training/program_writer.hpp"
#include "sim/training/tape.hpp"

namespace steptime::sim {

/// Kernels between two points at which a framework may act.
struct Segment {
  Activity activity;
  /// The parameters that the segment's first operator reads. Its other operators read none.
  std::vector<models::TensorId> parameters;
  /// The segment's collective, or null. It overlaps the segment's kernels, if any, and what follows waits for it.
  const models::CollectiveCall* collective = nullptr;
  /// The collective runs beside that of the next segment, and is awaited with it.
  bool is_awaited_later = false;
  /// The copy that begins, or is awaited, before the segment's kernels.
  ActivationCopy copy;
  /// The host waits for the segment's kernels.
  bool holds_host = false;
  Duration time;
  /// The time that the host takes to issue the segment.
  Duration host_time;
  SegmentMemory memory;
  /// The tensors whose gradients are complete at the segment's end. The GradientReduction allocates their memory.
  std::vector<models::TensorId> gradients;
};

/// The time that each kind of kernel takes.
struct KernelMix {
  Duration matmuls;
  Duration attention;
  Duration memory_bound;

  void add(const KernelMix& other, Count times = 1) {
    matmuls += other.matmuls * times;
    attention += other.attention * times;
    memory_bound += other.memory_bound * times;
  }
};

/// The model's FLOPs, without recomputation.
struct ModelFlops {
  /// This leaves out the attention scores that a mask hides, as Megatron-LM does.
  double useful = 0;
  /// This counts those scores, as torchtitan does.
  double unmasked = 0;

  void add(const ModelFlops& other, double times) {
    useful += other.useful * times;
    unmasked += other.unmasked * times;
  }
};

struct Passes {
  // Each pass has a list of segments for each block.
  std::vector<std::vector<Segment>> forward;
  std::vector<std::vector<Segment>> backward;
  /// If backward is split, `backward` computes the inputs' gradients, and this half computes the weights'.
  std::vector<std::vector<Segment>> backward_weight;
  /// DPO's reference pass, which follows forward. Its blocks are empty if there is none.
  std::vector<std::vector<Segment>> reference;
  /// Every allocation and free of one micro-batch. An id is the number of a buffer on the Tape.
  AllocationLog::SharedEvents memory_events;
  int buffers = 0;
  /// The time of the useful FLOPs at the GPU's peak rate.
  Duration time_at_peak;
  ModelFlops flops;
  KernelMix kernel_mix;
};

/// Each block runs at the clock that its own kernels allow. Keeps pointers into `tape`.
Passes time_passes(const Tape& tape, const models::Graph& graph, const DeviceTimes& times,
                   const models::Workload& workload, const Parallelism& parallel);

/// The trainable tensors, in the order that backward finishes their gradients.
std::vector<models::TensorId> order_of_gradients(const Passes& passes);

}  // namespace steptime::sim
