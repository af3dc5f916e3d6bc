// Turns a model and its parallelism into one steady-state training step, for the ranks of one pipeline stage.
//
// A stage sends what a pass has made as soon as the pass ends, and goes on. It asks for a pass's input when it is ready
// for it, and both the GPU and the host wait; with several chunks, it asks one pass earlier, and the host goes on. The
// ranks of a tensor-parallel group that hold the same tensor each send a share, which the receivers gather. In a
// schedule that splits any backward pass, a whole one runs as its two halves in a row.
//
// Under `expert_overlap`, the two passes of a pair take turns: each computes until it has issued a dispatch or a
// combine, which then runs beside the other's compute. Source: Megatron-Core 0.21.0,
// pipeline_parallel/combined_1f1b.py.
#pragma once

#include "sim/training/chunk_writer.hpp"

namespace steptime::sim {

/// A model, split and scheduled for a pipeline. The first chunk has the embedding besides its layers, and the last has
/// the head. Without a pipeline there is one chunk.
struct PipelinedModel {
  /// Throws InputError if the step would have too many tasks.
  PipelinedModel(models::Graph graph, const Parallelism& parallel, const Training& training);

  PipelineSchedule schedule;
  IdealPipeline ideal;
  bool splits_backward;
  std::vector<Parallelism> layouts;
  Groups groups;
  std::vector<Chunk> chunks;
};

struct StageStep {
  Program program;
  Bytes model_state;
  Bytes host_state;
  /// The time of the stage's useful FLOPs at the GPU's peak rate.
  Duration time_at_peak;
  ModelFlops flops;
  KernelMix kernel_mix;
};

StageStep build_step(const PipelinedModel& model, int stage, const Training& training, const DeviceTimes& times);

}  // namespace steptime::sim
