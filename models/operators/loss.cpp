#include "models/operators/loss.hpp"

#include <algorithm>

#include "models/operators/pointwise.hpp"

namespace steptime::models {
namespace {

/// One fp32 copy is shifted, exponentiated and normalised in place, and backward narrows it into the gradient.
Operator fused_loss(GraphBuilder& builder, const Activation& logits) {
  Activation probabilities = builder.like(logits, NumberFormat::fp32);
  probabilities.needs_gradient = false;
  const Bytes both = logits.size + probabilities.size;
  return {.inputs = {logits.id},
          .outputs = {builder.update(probabilities).id},
          .saved = {probabilities.id},
          .forward = {Elementwise{both + probabilities.size * 4, 3}},
          .backward = {Elementwise{both}}};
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

Operator unfused_loss(GraphBuilder& builder, const Activation& logits) {
  const Activation wide = cast(builder, logits, NumberFormat::fp32);
  const Activation log_probabilities = builder.like(wide);
  builder.add({.inputs = {wide.id},
               .outputs = {log_probabilities.id},
               .saved = {log_probabilities.id},
               .forward = {Elementwise{wide.size * 2}},
               .backward = {Elementwise{wide.size * 3}}});
  return {.inputs = {log_probabilities.id}, .forward = {Elementwise{Bytes()}}, .backward = {Elementwise{wide.size, 2}}};
}

}  // namespace

void cross_entropy(GraphBuilder& builder, Activation logits, const MatmulShape& shape, ParallelMode mode) {
  logits.is_logits = true;
  logits.outlives_forward_use = true;
  builder.update(logits);
  const Loss kind = builder.workload().loss;
  Operator op = kind == Loss::fused     ? fused_loss(builder, logits)
                : kind == Loss::chunked ? chunked_loss(builder, logits, shape)
                                        : unfused_loss(builder, logits);
  if (mode == ParallelMode::column && builder.tensor_ranks() > 1) {
    // Three values per token are all-reduced: the largest logit, the target's logit, and the sum of exponentials.
    op.forward.insert(op.forward.end(), 3,
                      CollectiveCall{Axis::tensor, Operation::all_reduce, size_of(NumberFormat::fp32) * shape.rows});
  }
  builder.add(std::move(op));
}

}  // namespace steptime::models
