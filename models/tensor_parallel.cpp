#include "models/tensor_parallel.hpp"

namespace steptime {
namespace {

using Kernels = std::vector<Kernel>;
using enum Operation;

Kernel blocking(Operation operation, Bytes size) { return group_call({Axis::tensor, operation}, size); }
Kernel beside_next(Operation operation, Bytes size) { return group_call({Axis::tensor, operation, true}, size); }

Kernels gather_into(const Kernel& product, Bytes hidden, const Split& split) {
  if (!split.tensor_overlap) return {blocking(all_gather, hidden), product};
  return {beside_next(all_gather, hidden), pieces_of(product, split.tensor - 1, split.tensor),
          pieces_of(product, 1, split.tensor)};
}

Kernels scatter_from(const Kernel& product, Bytes hidden, const Split& split) {
  if (!split.tensor_overlap) return {product, blocking(reduce_scatter, hidden)};
  return {pieces_of(product, 1, split.tensor), beside_next(reduce_scatter, hidden),
          pieces_of(product, split.tensor - 1, split.tensor), streaming(hidden + hidden / split.tensor)};
}

void schedule_columns(const ProductKernels& kernels, Bytes hidden, const Split& split, Operator& op) {
  op.forward = split.sequence_parallel ? gather_into(kernels.forward, hidden, split) : Kernels{kernels.forward};
  if (split.regathers_input()) op.backward.push_back(beside_next(all_gather, hidden));
  if (kernels.input_gradient) {
    const bool is_hidden = split.asynchronous_backward || split.tensor_overlap;
    op.backward.push_back(*kernels.input_gradient);
    op.backward.push_back(
        (is_hidden ? beside_next : blocking)(split.sequence_parallel ? reduce_scatter : all_reduce, hidden));
  }
  op.backward.push_back(kernels.weight_gradient.value());
}

void schedule_rows(const ProductKernels& kernels, Bytes hidden, const Split& split, Operator& op) {
  const Kernel& input_gradient = kernels.input_gradient.value();
  if (split.sequence_parallel) {
    op.forward = scatter_from(kernels.forward, hidden, split);
    op.backward = gather_into(input_gradient, hidden, split);
  } else {
    op.forward = {kernels.forward, blocking(all_reduce, hidden)};
    op.backward = {input_gradient};
  }
  op.backward.push_back(kernels.weight_gradient.value());
}

}  // namespace

void schedule_product(const ProductKernels& kernels, Cut cut, Bytes hidden, const Split& split, Operator& op) {
  if (cut == Cut::none || split.tensor == 1) {
    op.forward = {kernels.forward};
    if (kernels.weight_gradient) op.backward = {*kernels.weight_gradient};
    if (kernels.input_gradient) op.backward.push_back(*kernels.input_gradient);
  } else {
    (cut == Cut::columns ? schedule_columns : schedule_rows)(kernels, hidden, split, op);
  }
}

Activation open_region(GraphBuilder& builder, const Activation& input) {
  const Split& split = builder.workload().split;
  if (split.tensor == 1) return input;
  const Activation output = builder.activation(input.elements * split.sequence_shards(), input.format);
  Operator op{{input.id}, {output.id}};
  if (split.sequence_parallel) op.forward = {blocking(all_gather, output.size)};
  op.backward = {blocking(split.sequence_parallel ? reduce_scatter : all_reduce, output.size)};
  builder.add(std::move(op));
  return output;
}

Activation close_region(GraphBuilder& builder, const Activation& input) {
  const Split& split = builder.workload().split;
  if (split.tensor == 1) return input;
  const Activation output = builder.activation(input.elements / split.sequence_shards(), input.format);
  Operator op{{input.id}, {output.id}};
  op.forward = {blocking(split.sequence_parallel ? reduce_scatter : all_reduce, input.size)};
  if (split.sequence_parallel) op.backward = {blocking(all_gather, input.size)};
  builder.add(std::move(op));
  return output;
}

}  // namespace steptime
