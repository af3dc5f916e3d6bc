// Cross-entropy, which ends a graph.
//
// Unfused, it peaks at 12 bytes per logit in backward: the saved log-probabilities and two gradients, all in fp32.
// Fused, as in Megatron, it holds 6: one fp32 copy, and the logits or their gradient. Chunked (Hsu and others, "Liger
// Kernel", arXiv 2410.10989), it holds the logits of one chunk of tokens, and adds each chunk's gradient to that of the
// output layer's weight.
#pragma once

#include "models/operators/linear.hpp"

namespace steptime::models {

/// `shape` and `mode` are those of the matmul that made the logits.
void cross_entropy(GraphBuilder& builder, Activation logits, const MatmulShape& shape,
                   ParallelMode mode = ParallelMode::none);

}  // namespace steptime::models
