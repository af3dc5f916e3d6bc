#include "models/products.hpp"

#include "models/pointwise.hpp"

namespace steptime {
namespace {

Activation cast_weight(GraphBuilder& builder, TensorId weight) {
  const Workload& workload = builder.workload();
  Activation copy = builder.activation(builder.graph().tensors[weight].elements(), workload.compute);
  copy.outlives_forward_use = true;
  const Kernel kernel = streaming(copy.size + size_of(workload.weights) * copy.elements);
  builder.add({.outputs = {copy.id}, .parameters = {weight}, .forward = {kernel}, .backward = {kernel}});
  return builder.update(copy);
}

}  // namespace

Kernel product_kernel(KernelKind kind, NumberFormat format, double flops, Bytes traffic) {
  return {.kind = kind, .traffic = traffic, .flops = flops, .useful_flops = flops, .format = format};
}

Weights declare_weights(GraphBuilder& builder, const Module& module, std::vector<Count> shape, Count biases) {
  Weights weights{builder.tensor(module, "weight", std::move(shape))};
  if (biases > 0) weights.bias = builder.tensor(module, "bias", {biases});
  return weights;
}

Activation product(GraphBuilder& builder, const Activation& input, const Weights& weights, const ProductShape& shape,
                   KernelKind kind) {
  const Workload& workload = builder.workload();
  const bool is_block_linear = kind == KernelKind::matrix && builder.graph().blocks.back().is_layer;
  const NumberFormat format = is_block_linear ? workload.block_products : workload.compute;
  const Activation operand = cast(builder, input, workload.compute);
  const Activation output = builder.activation(checked_product(shape.rows, shape.columns), workload.compute);
  const Bytes weight_size = size_of(workload.compute) * builder.graph().tensors[weights.matrix].elements();
  const auto kernel = [&](Count rows, Count inner, Count columns) {
    Kernel result = product_kernel(kind, format, shape.flops(), operand.size + weight_size + output.size);
    result.shape = {rows, inner, columns};
    return result;
  };

  Operator op{{operand.id},
              {output.id},
              {operand.id},
              {},
              {kernel(shape.rows, shape.inner, shape.columns)},
              {kernel(shape.columns, shape.rows, shape.inner)},
              Role::linear};
  if (operand.needs_gradient) op.backward.push_back(kernel(shape.rows, shape.columns, shape.inner));
  if (format != workload.compute) {
    // Scaling to fp8 reads each operand for its maximum, then reads it again and writes half as much.
    op.forward.push_back(streaming((operand.size + weight_size).scaled(2.5), 4));
    op.backward.push_back(streaming(output.size.scaled(2.5), 2));
  }
  if (weights.bias) {
    op.parameters.push_back(*weights.bias);
    op.backward.push_back(streaming(output.size));
  }
  if (workload.autocast()) {
    const Activation copy = cast_weight(builder, weights.matrix);
    op.inputs.push_back(copy.id);
    op.saved.push_back(copy.id);
  } else {
    op.parameters.push_back(weights.matrix);
  }
  builder.add(std::move(op));
  return output;
}

Activation embedding(GraphBuilder& builder, TensorId table, Count rows) {
  const NumberFormat format = builder.workload().weights;
  const Tensor& tensor = builder.graph().tensors[table];
  const Activation indices = builder.constant(Bytes(8) * rows);
  const Activation output = builder.activation(checked_product(rows, tensor.shape.back()), format);
  builder.add({.outputs = {output.id, indices.id},
               .saved = {indices.id},
               .parameters = {table},
               .forward = {streaming(output.size * 2)},
               .backward = {streaming(size_of(format) * tensor.elements() + output.size * 2, 4)}});
  return output;
}

}  // namespace steptime
