#include "models/operators/tensor_parallel.hpp"

namespace steptime::models {
namespace {

using Kernels = std::vector<Kernel>;
using enum Operation;

Kernel blocking(Operation operation, Bytes size) { return CollectiveCall{Axis::tensor, operation, size}; }
Kernel beside_next(Operation operation, Bytes size) {
  return CollectiveCall{.axes = Axis::tensor, .operation = operation, .size = size, .beside_next = true};
}

Matmul pieces_of(Kernel kernel, int pieces, int total) {
  auto& matmul = std::get<Matmul>(kernel);
  matmul.pieces = pieces;
  matmul.total_pieces = total;
  return matmul;
}

Kernels gather_into(const Kernel& matmul, Bytes hidden, const GraphBuilder& builder) {
  if (!builder.workload().tensor_parallel.overlap) return {blocking(all_gather, hidden), matmul};
  const int ranks = builder.tensor_ranks();
  return {beside_next(all_gather, hidden), pieces_of(matmul, ranks - 1, ranks), pieces_of(matmul, 1, ranks)};
}

Kernels scatter_from(const Kernel& matmul, Bytes hidden, const GraphBuilder& builder) {
  if (!builder.workload().tensor_parallel.overlap) return {matmul, blocking(reduce_scatter, hidden)};
  const int ranks = builder.tensor_ranks();
  return {pieces_of(matmul, 1, ranks), beside_next(reduce_scatter, hidden), pieces_of(matmul, ranks - 1, ranks),
          Elementwise{hidden + hidden / ranks}};
}

void schedule_columns(const LinearKernels& kernels, Bytes hidden, const GraphBuilder& builder, Operator& op) {
  op.forward = builder.workload().tensor_parallel.sequence_parallel ? gather_into(kernels.forward, hidden, builder)
                                                                    : Kernels{kernels.forward};
  if (builder.workload().tensor_parallel.regathers_input()) op.backward.push_back(beside_next(all_gather, hidden));
  if (kernels.input_gradient) {
    const bool is_hidden =
        builder.workload().tensor_parallel.asynchronous_backward || builder.workload().tensor_parallel.overlap;
    op.backward.push_back(*kernels.input_gradient);
    op.backward.push_back((is_hidden ? beside_next : blocking)(
        builder.workload().tensor_parallel.sequence_parallel ? reduce_scatter : all_reduce, hidden));
  }
  op.backward.push_back(kernels.weight_gradient.value());
}

void schedule_rows(const LinearKernels& kernels, Bytes hidden, const GraphBuilder& builder, Operator& op) {
  const Kernel& input_gradient = kernels.input_gradient.value();
  if (builder.workload().tensor_parallel.sequence_parallel) {
    op.forward = scatter_from(kernels.forward, hidden, builder);
    op.backward = gather_into(input_gradient, hidden, builder);
  } else {
    op.forward = {kernels.forward, blocking(all_reduce, hidden)};
    op.backward = {input_gradient};
  }
  op.backward.push_back(kernels.weight_gradient.value());
}

}  // namespace

void schedule_matmul(const LinearKernels& kernels, ParallelMode mode, Bytes hidden, const GraphBuilder& builder,
                     Operator& op) {
  if (mode == ParallelMode::none || builder.tensor_ranks() == 1) {
    op.forward = {kernels.forward};
    if (kernels.weight_gradient) op.backward = {*kernels.weight_gradient};
    if (kernels.input_gradient) op.backward.push_back(*kernels.input_gradient);
  } else if (mode == ParallelMode::column) {
    schedule_columns(kernels, hidden, builder, op);
  } else {
    schedule_rows(kernels, hidden, builder, op);
  }
}

Activation open_region(GraphBuilder& builder, const Activation& input) {
  if (builder.tensor_ranks() == 1) return input;
  const Activation output = builder.activation(input.elements * builder.sequence_shards(), input.format);
  Operator op{.inputs = {input.id}, .outputs = {output.id}};
  if (builder.workload().tensor_parallel.sequence_parallel) op.forward = {blocking(all_gather, output.size)};
  op.backward = {
      blocking(builder.workload().tensor_parallel.sequence_parallel ? reduce_scatter : all_reduce, output.size)};
  builder.add(std::move(op));
  return output;
}

Activation close_region(GraphBuilder& builder, const Activation& input) {
  if (builder.tensor_ranks() == 1) return input;
  const Activation output = builder.activation(input.elements / builder.sequence_shards(), input.format);
  Operator op{.inputs = {input.id}, .outputs = {output.id}};
  op.forward = {
      blocking(builder.workload().tensor_parallel.sequence_parallel ? reduce_scatter : all_reduce, input.size)};
  if (builder.workload().tensor_parallel.sequence_parallel) op.backward = {blocking(all_gather, input.size)};
  builder.add(std::move(op));
  return output;
}

}  // namespace steptime::models
