#include "models/operators/attention.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "models/operators/linear.hpp"
#include "models/operators/pointwise.hpp"

namespace steptime::models {
namespace {

/// Returns the count and the length of the sequences that flash attention sees. Packed samples attend only to
/// themselves, so T tokens in samples of length m cost T m pairs, as do n sequences of length sqrt(T m / n).
std::pair<Count, Count> attended_sequences(const Workload& workload, int context_ranks) {
  if (!workload.is_packed || !workload.masks_samples || !workload.mean_sequence_length)
    return {workload.sequences(), workload.sequence_length};
  const double tokens = real(workload.sequences()) * real(workload.sequence_length);
  const double mean = real(*workload.mean_sequence_length);
  const Count count = round_to_count(tokens / mean);
  return {count, round_up(round_to_count(std::sqrt(tokens * mean / real(count))), context_ranks)};
}

/// The elements of an activation that has `width` of them for each token and each query head.
Count elements_of_heads(const GraphBuilder& builder, const AttentionShape& shape, Count width) {
  return checked_product(builder.tokens(), shape.heads * width);
}

/// Runs `kernel` once on each context-parallel rank's keys. The first `passes` runs overlap with sending `block` bytes
/// to the next rank.
std::vector<Kernel> ring_attention(const FlashAttention& kernel, int passes, Bytes block, Bytes result) {
  if (kernel.context_ranks == 1) return {kernel};
  std::vector<Kernel> kernels;
  for (int step = 0; step < kernel.context_ranks; ++step) {
    if (step < passes)
      kernels.emplace_back(CollectiveCall{
          .axes = Axis::context, .operation = Operation::ring_shift, .size = block, .beside_next = true});
    kernels.emplace_back(kernel);
    if (step > 0) kernels.emplace_back(Elementwise{result * 3});
  }
  return kernels;
}

/// Runs `kernel` on whole sequences and a share of the heads, between all-to-alls of its operands and of its results.
std::vector<Kernel> ulysses_attention(FlashAttention kernel, Bytes operands, Bytes results) {
  kernel.shape.heads /= kernel.context_ranks;
  kernel.traffic = kernel.traffic * kernel.context_ranks;
  kernel.context_ranks = 1;
  // Each side of the kernel is copied into the order of its receivers.
  return {Elementwise{operands * 2}, CollectiveCall{Axis::context, Operation::all_to_all, operands}, kernel,
          CollectiveCall{Axis::context, Operation::all_to_all, results}, Elementwise{results * 2}};
}

Activation flash_attention(GraphBuilder& builder, const std::vector<Activation>& projections,
                           const AttentionShape& shape) {
  const Workload& workload = builder.workload();
  const Activation output = builder.activation(elements_of_heads(builder, shape, shape.value_size()), workload.compute);
  const Activation log_sums = builder.constant(size_of(NumberFormat::fp32) * builder.tokens() * shape.heads);
  Operator op{.outputs = {output.id, log_sums.id}, .saved = {output.id, log_sums.id}, .role = Role::flash_attention};
  Bytes traffic = output.size;
  for (const Activation& projection : projections) {
    const Activation operand = cast(builder, projection, workload.compute);
    op.inputs.push_back(operand.id);
    op.saved.push_back(operand.id);
    traffic += operand.size;
  }
  const int ranks = builder.context_ranks();
  const auto [sequences, length] = attended_sequences(workload, ranks);
  const FlashAttention forward{.implementation = workload.attention,
                               .format = workload.other_matmul_format(),
                               .shape = shape,
                               .samples = sequences,
                               .sequence_length = length,
                               .context_ranks = ranks,
                               .traffic = traffic.scaled(1.0 / ranks)};
  FlashAttention backward = forward;
  backward.traffic = (traffic * 2).scaled(1.0 / ranks);
  backward.is_backward = true;
  // The workspace has room for every token, however the sequences are packed.
  FlashAttention of_all_tokens = backward;
  of_all_tokens.samples = workload.sequences();
  of_all_tokens.sequence_length = workload.sequence_length;
  op.backward_workspace = of_all_tokens.workspace();
  if (ranks > 1 && workload.context_exchange == ContextExchange::all_to_all) {
    // The kernel saves its output as it was before the all-to-all.
    op.saved.front() = op.outputs.emplace_back(builder.constant(output.size).id);
    op.forward = ulysses_attention(forward, traffic - output.size, output.size);
    op.backward = ulysses_attention(backward, output.size, traffic - output.size);
  } else {
    const Bytes block =
        traffic - output.size - size_of(workload.compute) * elements_of_heads(builder, shape, shape.head_size);
    op.forward = ring_attention(forward, ranks - 1, block, output.size);
    // The gradients of the keys and values travel round the ring with them, and take one more hop back to their owner.
    op.backward = ring_attention(backward, ranks, block * 2, output.size + block);
  }
  builder.add(std::move(op));
  return output;
}

/// Adds one of the two batched matmuls of eager attention, whose heads have this `width`.
Activation batched_matmul(GraphBuilder& builder, const Activation& left, const Activation& right, Count elements,
                          const AttentionShape& shape, Count width) {
  const Workload& workload = builder.workload();
  const Activation output = builder.activation(elements, workload.compute);
  const Count length = workload.sequence_length;
  Matmul forward{.shape = {length, width, length},
                 .format = workload.other_matmul_format(),
                 .traffic = left.size + right.size + output.size,
                 .batches = workload.sequences() * shape.heads};
  forward.masked_flops =
      2 * real(forward.batches) * real(width) * (real(length) * real(length) - shape.visible_pairs(length));
  Matmul backward = forward;
  backward.output = Matmul::Output::input_gradient;
  builder.add({.inputs = {left.id, right.id},
               .outputs = {output.id},
               .saved = {left.id, right.id},
               .forward = {forward},
               .backward = {backward, backward}});
  return output;
}

Activation softmax(GraphBuilder& builder, const Activation& scores, const AttentionShape& shape) {
  const Workload& workload = builder.workload();
  const bool widen = !workload.fused() && (shape.fp32_softmax || workload.autocast());
  // CUDA's softmax reads fp16 and writes fp32 in one kernel, but has bf16 cast beforehand.
  const bool reads_narrow = scores.format == NumberFormat::fp16;
  const Activation input = (reads_narrow ? promote : cast)(builder, scores, widen ? NumberFormat::fp32 : scores.format);
  const Bytes read = reads_narrow ? scores.size : input.size;
  const Activation output = builder.like(input);
  Operator op{.inputs = {input.id},
              .outputs = {output.id},
              .saved = {output.id},
              .forward = {Elementwise{read + output.size}},
              .backward = {Elementwise{read + output.size * 2}}};
  if (!workload.fused()) {
    // CUDA's backward first multiplies the gradient by the output.
    op.backward_workspace = output.size;
    if (shape.causal)
      builder.graph().attention_mask = size_of(workload.weights) * builder.tokens() * workload.sequence_length;
    // Scaling and masking are passes of their own.
    op.forward.emplace_back(Elementwise{scores.size * 4, 2, Elementwise::Kind::strided});
    op.backward.emplace_back(Elementwise{scores.size * 2});
  }
  builder.add(std::move(op));
  return cast(builder, output, scores.format);
}

Activation eager_attention(GraphBuilder& builder, const std::vector<Activation>& projections,
                           const AttentionShape& shape) {
  const Workload& workload = builder.workload();
  const Count elements = elements_of_heads(builder, shape, shape.value_size());
  // Each operand is copied into head-major order, with grouped keys and values repeated for every head.
  const auto operand = [&](std::size_t index, Count width) {
    return rearrange(builder, cast(builder, projections[index % projections.size()], workload.compute),
                     elements_of_heads(builder, shape, width));
  };
  const Activation queries = operand(0, shape.head_size);
  const Activation keys = operand(1, shape.head_size);
  const Activation values = operand(2, shape.value_size());

  std::vector<Operator>& operators = builder.graph().blocks.back().operators;
  const std::size_t first = operators.size();
  const Count score_count = checked_product(builder.tokens(), workload.sequence_length * shape.heads);
  Activation scores = batched_matmul(builder, queries, keys, score_count, shape, shape.head_size);
  if (shape.caps_scores && !workload.fused()) scores = soft_cap(builder, scores);
  const Activation weights = dropout(builder, softmax(builder, scores, shape), shape.dropout);
  for (std::size_t index = first; index < operators.size(); ++index) operators[index].role = Role::attention_scores;
  return rearrange(builder, batched_matmul(builder, weights, values, elements, shape, shape.value_size()), elements);
}

/// The cache copies keys and values, and attention reads those copies. Under autocast, rotation has widened the keys,
/// so the cache is in fp32, and attention casts it back.
std::vector<Activation> through_cache(GraphBuilder& builder, std::vector<Activation> projections,
                                      const AttentionShape& shape) {
  const auto mark = [&](Activation cached) {
    cached.outlives_forward_use = cached.is_output = true;
    return builder.update(cached);
  };
  if (projections.size() == 1) {
    const Count elements = builder.tokens() * shape.key_value_heads * (shape.head_size + shape.value_size());
    builder.add({.outputs = {mark(builder.constant(size_of(builder.workload().compute) * elements)).id}});
  }
  for (Activation& each : std::span(projections).subspan(1))
    each = mark(promote(builder, each, builder.workload().weights));
  return projections;
}

}  // namespace

Activation attention(GraphBuilder& builder, std::vector<Activation> projections, const AttentionShape& shape) {
  if (builder.workload().fills_cache && shape.causal)
    projections = through_cache(builder, std::move(projections), shape);
  const GraphBuilder::Scope scope(builder, Submodule::core_attn);
  return builder.workload().attention == Attention::eager ? eager_attention(builder, projections, shape)
                                                          : flash_attention(builder, projections, shape);
}

}  // namespace steptime::models
