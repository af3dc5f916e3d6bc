#include "models/operators/loss.hpp"

#include <algorithm>

#include "models/operators/pointwise.hpp"

namespace steptime::models {
namespace {

/// One fp32 copy is shifted, exponentiated and normalised in place, and backward narrows it into the gradient.
Operator fp32_copy_loss(GraphBuilder& builder, const Activation& logits) {
  Activation probabilities = builder.like(logits, NumberFormat::fp32);
  probabilities.needs_gradient = false;
  const Bytes both = logits.size + probabilities.size;
  return {.inputs = {logits.id},
          .outputs = {builder.update(probabilities).id},
          .saved = {probabilities.id},
          .forward = {Elementwise{both + probabilities.size * 4, 3}},
          .backward = {Elementwise{both}}};
}

/// Forward reads the logits once, and backward reads them again and writes their gradient.
Operator streaming_loss(const Activation& logits, bool is_in_place) {
  return {.inputs = {logits.id},
          .saved = {logits.id},
          .forward = {Elementwise{logits.size, 2}},
          .backward = {Elementwise{logits.size * 2}},
          .overwrites_inputs = is_in_place};
}

Operator chunked_loss(GraphBuilder& builder, Activation logits, const MatmulShape& shape) {
  // A chunk's logits are about as large as the hidden state.
  const Count chunks = std::min(shape.rows, divide_up(shape.columns, shape.inner));
  const Bytes weight_size = size_of(logits.format) * shape.inner * shape.columns;
  const Kernel in_place = Elementwise{logits.size * 3 + weight_size * 2 * (chunks - 1), static_cast<int>(4 * chunks)};
  logits.size = logits.size / chunks;
  builder.update(logits);
  return {.inputs = {logits.id}, .saved = {logits.id}, .backward = {in_place}};
}

Operator unfused_loss(GraphBuilder& builder, const Activation& logits, bool is_narrow) {
  const Activation input = is_narrow ? logits : cast(builder, logits, NumberFormat::fp32);
  const Activation log_probabilities = builder.like(input);
  builder.add({.inputs = {input.id},
               .outputs = {log_probabilities.id},
               .saved = {log_probabilities.id},
               .forward = {Elementwise{input.size * 2}},
               .backward = {Elementwise{input.size * 3}}});
  // Autocast runs the likelihood in fp32, whatever the format of the softmax.
  const Activation picked =
      cast(builder, log_probabilities, builder.workload().autocast() ? NumberFormat::fp32 : input.format);
  return {.inputs = {picked.id},
          .saved = {picked.id},
          .forward = {Elementwise{Bytes()}},
          .backward = {Elementwise{picked.size, 2}}};
}

Operator loss_operator(GraphBuilder& builder, const Activation& logits, const MatmulShape& shape, bool is_narrow) {
  const Loss kind = builder.workload().loss;
  if (kind == Loss::chunked) return chunked_loss(builder, logits, shape);
  if (kind == Loss::compiled) return streaming_loss(logits, false);
  if (builder.workload().transformer_engine)
    return kind == Loss::fused ? streaming_loss(logits, true) : fp32_copy_loss(builder, logits);
  return kind == Loss::fused ? fp32_copy_loss(builder, logits) : unfused_loss(builder, logits, is_narrow);
}

}  // namespace

void cross_entropy(GraphBuilder& builder, Activation logits, const MatmulShape& shape, ParallelMode mode,
                   bool is_narrow) {
  logits.is_logits = true;
  logits.outlives_forward_use = true;
  logits.is_output = builder.workload().loss != Loss::chunked;
  builder.update(logits);
  Operator op = loss_operator(builder, logits, shape, is_narrow);
  if (mode == ParallelMode::column && builder.tensor_ranks() > 1) {
    // Three values per token are all-reduced: the largest logit, the target's logit, and the sum of exponentials.
    op.forward.insert(op.forward.end(), 3,
                      CollectiveCall{Axis::tensor, Operation::all_reduce, size_of(NumberFormat::fp32) * shape.rows});
  }
  builder.add(std::move(op));
}

}  // namespace steptime::models
