// The collectives of tensor parallelism (Shoeybi and others, arXiv 1909.08053).
//
// A product cut by columns opens a region in which each rank works on its share of the features, and one cut by rows
// closes it. With S the bytes of a whole hidden state, each end of a region costs one all-reduce of S: the closing end
// in forward, the opening end in backward. With sequence parallelism (Korthikanti and others, arXiv 2205.05198), what
// lies between regions is cut by tokens, and each end costs an all-gather of S one way and a reduce-scatter the other.
//
// Under `tensor_overlap` a product runs in t pieces, so all but one of them hide the collective. The pieces of a
// reduce-scatter then arrive as they are, and a kernel sums them.
#pragma once

#include "models/graph_builder.hpp"

namespace steptime::models {

enum class ParallelMode { none, column, row };

struct LinearKernels {
  Kernel forward;
  // Each is absent if it is not needed, which is never so in a tensor group.
  std::optional<Kernel> weight_gradient;
  std::optional<Kernel> input_gradient;
};

/// Gives `op` the kernels of a product, with the collectives of its cut. `hidden` is S.
void schedule_matmul(const LinearKernels& kernels, ParallelMode mode, Bytes hidden, const GraphBuilder& builder,
                     Operator& op);

// The ends of a region as operators of their own, for where no product is at the end.
Activation open_region(GraphBuilder& builder, const Activation& input);
Activation close_region(GraphBuilder& builder, const Activation& input);

}  // namespace steptime::models
