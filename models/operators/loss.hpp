// Cross-entropy, which ends a graph.
//
// Unfused, it peaks at 12 bytes per logit in backward: the saved log-probabilities and two gradients, all in fp32.
// Fused, it holds 6: one fp32 copy, and the logits or their gradient. Compiled, it holds 4: the logits and their
// gradient. Chunked (Hsu and others, "Liger Kernel", arXiv 2410.10989), it holds the logits of one chunk of tokens, and
// adds each chunk's gradient to that of the output layer's weight.
//
// Under Megatron, the unfused loss already holds only 6, and the fused one is Transformer Engine's, which writes the
// gradient over the logits. Sources: Megatron-Core 0.21.0, tensor_parallel/cross_entropy.py; Transformer Engine 2.21.0,
// pytorch/triton/cross_entropy.py.
#pragma once

#include "models/operators/linear.hpp"

namespace steptime::models {

/// `shape` and `mode` are those of the matmul that made the logits. An unfused loss that `is_narrow` takes its softmax
/// in the logits' own format, as BERT's does.
void cross_entropy(GraphBuilder& builder, Activation logits, const MatmulShape& shape,
                   ParallelMode mode = ParallelMode::none, bool is_narrow = false);

}  // namespace steptime::models
