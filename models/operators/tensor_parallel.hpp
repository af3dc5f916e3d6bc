// The collectives of tensor parallelism (Shoeybi and others, arXiv 1909.08053).
//
// A column-parallel matmul opens a region in which each rank works on its share of the features, and a row-parallel
// matmul closes it. With S the bytes of a whole hidden state, each end of a region costs one all-reduce of S: the
// closing end in forward, the opening end in backward. With sequence parallelism (Korthikanti and others, arXiv
// 2205.05198), what lies between regions is split by tokens, and each end costs an all-gather of S one way and a
// reduce-scatter the other.
//
// Under `tensor_overlap` a matmul runs in t pieces, one per rank, so all but one of them hide the collective. The
// pieces of a reduce-scatter then arrive unreduced, and a kernel sums them.
#pragma once

#include "models/graph_builder.hpp"

namespace steptime::models {

enum class ParallelMode { none, column, row };

struct LinearKernels {
  Kernel forward;
  // A gradient's kernel is absent if that gradient is not needed. Under tensor parallelism both are always needed.
  std::optional<Kernel> weight_gradient;
  std::optional<Kernel> input_gradient;
};

/// Gives `op` the kernels of a matmul, with the collectives that `mode` needs. `hidden` is S above.
void schedule_matmul(const LinearKernels& kernels, ParallelMode mode, Bytes hidden, const GraphBuilder& builder,
                     Operator& op);

// These two add the end of a region as an operator of its own, for where no matmul opens or closes the region.
Activation open_region(GraphBuilder& builder, const Activation& input);
Activation close_region(GraphBuilder& builder, const Activation& input);

}  // namespace steptime::models
