#include "models/attention.hpp"

#include <algorithm>

#include "models/pointwise.hpp"
#include "models/products.hpp"

namespace steptime {
namespace {

double flops_per_pair(const GraphBuilder& builder, const AttentionShape& shape) {
  const Workload& workload = builder.workload();
  return 4 * real(workload.samples) * real(shape.heads) * real(shape.head_size) / builder.context_ranks();
}

double visible_pairs(const Workload& workload, const AttentionShape& shape) {
  const double length = real(workload.sequence_length);
  if (!shape.causal) return length * length;
  const double window = shape.window > 0 ? std::min(real(shape.window), length) : length;
  return length * window - window * window / 2;
}

Count query_elements(const GraphBuilder& builder, const AttentionShape& shape) {
  return checked_product(builder.tokens(), shape.heads * shape.head_size);
}

/// Runs `whole` in one piece for each rank of the context group, passing `block` on beside the first `passes` of them.
std::vector<Kernel> round_the_ring(const Kernel& whole, int ranks, int passes, Bytes block, Bytes result) {
  if (ranks == 1) return {whole};
  std::vector<Kernel> kernels;
  for (int step = 0; step < ranks; ++step) {
    if (step < passes) kernels.push_back(group_call({Axis::context, Operation::ring_shift, true}, block));
    kernels.push_back(pieces_of(whole, 1, ranks));
    if (step > 0) kernels.push_back(streaming(result * 3));
  }
  return kernels;
}

/// cuDNN's kernels are taken to run at FlashAttention-3's rate.
KernelKind kernel_of(Attention attention) {
  if (attention == Attention::flash_1) return KernelKind::flash_1;
  return attention == Attention::flash_2 ? KernelKind::flash_2 : KernelKind::flash_3;
}

Activation flash_attention(GraphBuilder& builder, const std::vector<Activation>& projections,
                           const AttentionShape& shape) {
  const Workload& workload = builder.workload();
  const Activation output = builder.activation(query_elements(builder, shape), workload.compute);
  const Activation log_sums = builder.constant(size_of(NumberFormat::fp32) * builder.tokens() * shape.heads);
  Operator op{.outputs = {output.id, log_sums.id}, .saved = {output.id, log_sums.id}, .role = Role::flash_attention};
  Bytes traffic = output.size;
  for (const Activation& projection : projections) {
    const Activation operand = cast(builder, projection, workload.compute);
    op.inputs.push_back(operand.id);
    op.saved.push_back(operand.id);
    traffic += operand.size;
  }
  const KernelKind kind = kernel_of(workload.attention);
  const double flops = flops_per_pair(builder, shape) * visible_pairs(workload, shape);
  const int ranks = builder.context_ranks();
  const Count keys =
      std::min(workload.sequence_length / ranks, shape.window > 0 ? shape.window : workload.sequence_length);
  const Kernel forward =
      product_kernel(kind, workload.other_products(), flops, traffic, {builder.tokens(), shape.head_size, keys});
  const Kernel backward{kind, traffic * 2, 3, 2.5 * flops, 2 * flops, forward.format, {}, forward.shape};
  const Bytes block = traffic - output.size * 2;
  op.forward = round_the_ring(forward, ranks, ranks - 1, block, output.size);
  // The gradients of the keys and values go round with them, and all the way home.
  op.backward = round_the_ring(backward, ranks, ranks, block * 2, output.size + block);
  builder.add(std::move(op));
  return output;
}

/// One of the two batched products of eager attention, each of which is half of its FLOPs.
Activation batched_product(GraphBuilder& builder, const Activation& left, const Activation& right, Count elements,
                           const AttentionShape& shape) {
  const Workload& workload = builder.workload();
  const Activation output = builder.activation(elements, workload.compute);
  const double per_pair = flops_per_pair(builder, shape) / 2;
  const double length = real(workload.sequence_length);
  Kernel kernel = product_kernel(KernelKind::matrix, workload.other_products(), per_pair * length * length,
                                 left.size + right.size + output.size,
                                 {workload.sequence_length, shape.head_size, workload.sequence_length});
  kernel.useful_flops = per_pair * visible_pairs(workload, shape);
  builder.add({{left.id, right.id}, {output.id}, {left.id, right.id}, {}, {kernel}, {kernel, kernel}});
  return output;
}

Activation softmax(GraphBuilder& builder, const Activation& scores, const AttentionShape& shape) {
  const Workload& workload = builder.workload();
  const bool widen = !workload.fused() && (shape.fp32_softmax || workload.autocast());
  const Activation output = builder.like(scores, widen ? NumberFormat::fp32 : scores.format);
  Operator op{.inputs = {scores.id},
              .outputs = {output.id},
              .saved = {output.id},
              .forward = {streaming(scores.size + output.size)},
              .backward = {streaming(scores.size + output.size * 2)}};
  if (!workload.fused()) {
    // Scaling and masking are passes of their own.
    op.forward.push_back(streaming(scores.size * 4, 2));
    op.backward.push_back(streaming(scores.size * 2));
  }
  builder.add(std::move(op));
  return cast(builder, output, scores.format);
}

Activation eager_attention(GraphBuilder& builder, const std::vector<Activation>& projections,
                           const AttentionShape& shape) {
  const Workload& workload = builder.workload();
  const Count elements = query_elements(builder, shape);
  // Each is copied into head-major order, with grouped keys and values repeated for every head.
  const auto operand = [&](std::size_t index) {
    return rearrange(builder, cast(builder, projections[index % projections.size()], workload.compute), elements);
  };
  const Activation queries = operand(0);
  const Activation keys = operand(1);
  const Activation values = operand(2);

  std::vector<Operator>& operators = builder.graph().blocks.back().operators;
  const std::size_t first = operators.size();
  const Count score_count = checked_product(builder.tokens(), workload.sequence_length * shape.heads);
  const Activation scores = batched_product(builder, queries, keys, score_count, shape);
  const Activation weights = dropout(builder, softmax(builder, scores, shape), shape.dropout);
  for (std::size_t index = first; index < operators.size(); ++index) operators[index].role = Role::attention_scores;
  return rearrange(builder, batched_product(builder, weights, values, elements, shape), elements);
}

}  // namespace

Activation attention(GraphBuilder& builder, const std::vector<Activation>& projections, const AttentionShape& shape) {
  return builder.workload().attention == Attention::eager ? eager_attention(builder, projections, shape)
                                                          : flash_attention(builder, projections, shape);
}

}  // namespace steptime
