// A Tape timed on one GPU, with each buffer allocated where it is written and freed after its last read.
#pragma once

#include <vector>

#include "sim/compute/device_times.hpp"
#include "sim/training/program_writer.hpp"
#include "sim/training/tape.hpp"

namespace steptime::sim {

/// Kernels between two points at which a framework may act.
struct Segment {
  Activity activity;
  /// Read by its first operator, and by no other.
  std::vector<models::TensorId> parameters;
  /// It runs beside the stretch's kernels, if there are any, and what follows waits for it.
  const models::GroupCall* collective = nullptr;
  Duration time;
  /// What the host takes to issue it.
  Duration host_time;
  SegmentMemory memory;
  /// Complete at its end. Their memory is the framework's affair.
  std::vector<models::TensorId> gradients;
};

struct Passes {
  // Each pass has a list of segments for each block.
  std::vector<std::vector<Segment>> forward;
  std::vector<std::vector<Segment>> backward;
  /// Where backward is split, `backward` is the half for the inputs' gradients, and this is the other.
  std::vector<std::vector<Segment>> backward_weight;
  /// Every allocation and free of one micro-batch. An id is the number of a buffer on the Tape.
  AllocationLog::SharedEvents memory_events;
  int buffers = 0;
  /// The useful FLOPs at the GPU's peak rate.
  Duration time_at_peak;
};

/// Keeps pointers into `tape`.
Passes time_passes(const Tape& tape, int blocks, const DeviceTimes& times, models::Fusion fusion);

/// The trainable tensors, in the order that backward finishes their gradients.
std::vector<models::TensorId> order_of_gradients(const Passes& passes);

}  // namespace steptime::sim
