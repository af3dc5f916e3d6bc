#include "models/operators/linear.hpp"

#include <algorithm>

#include "models/operators/pointwise.hpp"

namespace steptime::models {
namespace {

Activation cast_weight(GraphBuilder& builder, TensorId weight) {
  const Workload& workload = builder.workload();
  Activation copy = builder.activation(builder.graph().tensors[weight].elements(), workload.compute);
  copy.is_weight_copy = true;
  copy.outlives_forward_use = true;
  const Kernel kernel = Elementwise{copy.size + size_of(workload.weights) * copy.elements};
  builder.add({.outputs = {copy.id}, .parameters = {weight}, .forward = {kernel}, .backward = {kernel}});
  return builder.update(copy);
}

NumberFormat multiplied_in(GraphBuilder& builder, LinearKind kind) {
  const Workload& workload = builder.workload();
  // PyTorch allows TF32 in cuDNN's convolutions by default, and in matmuls only when asked.
  if (kind == LinearKind::convolution)
    return workload.compute == NumberFormat::fp32 ? NumberFormat::tf32 : workload.compute;
  if (kind == LinearKind::grouped && workload.widens_experts()) return workload.uncast_matmul_format;
  return builder.graph().blocks.back().is_layer ? workload.block_matmul_format : workload.other_matmul_format();
}

/// Returns the bytes per element, if the matrix is stored in a narrower format than it is multiplied in.
std::optional<double> quantized_bytes(GraphBuilder& builder, TensorId matrix) {
  const std::optional<double> stored = builder.graph().tensors[matrix].fixed_bytes;
  return stored && *stored < real(size_of(builder.workload().compute).count()) ? stored : std::nullopt;
}

void add_weights(GraphBuilder& builder, const Weights& weights, NumberFormat operand_format, Operator& op) {
  if (weights.bias) op.parameters.push_back(*weights.bias);
  if (builder.workload().weights != operand_format && !quantized_bytes(builder, weights.matrix)) {
    const Activation copy = cast_weight(builder, weights.matrix);
    op.inputs.push_back(copy.id);
    op.saved.push_back(copy.id);
  } else {
    op.parameters.push_back(weights.matrix);
  }
}

/// fp8 reads each operand for its maximum, then reads it again and writes half as much. MXFP8 needs no maximum, but
/// writes a copy for each direction. NVFP4 needs the maximum, and writes two copies of a quarter. Transformer Engine,
/// which `fused` stands for, casts the weights once per step, and its fp8 takes the maximum from earlier steps or from
/// the kernel before.
void add_scaling_casts(const Workload& workload, NumberFormat format, Bytes input, Bytes weights, Bytes output,
                       Operator& op) {
  const bool is_fused = workload.fusion == Fusion::fused;
  const bool finds_maximum = format == NumberFormat::nvfp4 || (format == NumberFormat::fp8 && !is_fused);
  const double passes = finds_maximum ? 2.5 : 2;
  const int launches = finds_maximum ? 2 : 1;
  op.forward.emplace_back(Elementwise{input.scaled(passes), launches});
  if (!is_fused) op.forward.emplace_back(Elementwise{weights.scaled(passes), launches});
  op.backward.emplace_back(Elementwise{output.scaled(passes), launches});
}

}  // namespace

Weights declare_weights(GraphBuilder& builder, const Module& module, const std::vector<Count>& shape, Count biases) {
  Weights weights{builder.tensor(module, "weight", shape)};
  if (biases > 0) weights.bias = builder.tensor(module, "bias", {biases});
  return weights;
}

Activation matmul(GraphBuilder& builder, const Activation& input, const Weights& weights, const MatmulShape& shape,
                  ParallelMode mode, LinearKind kind) {
  return joint_matmul(builder, input, {{weights, shape.columns}}, shape.rows, shape.inner, mode, kind).front();
}

std::vector<Activation> joint_matmul(GraphBuilder& builder, const Activation& input,
                                     const std::vector<Projection>& projections, Count rows, Count inner,
                                     ParallelMode mode, LinearKind kind) {
  const Workload& workload = builder.workload();
  const TensorParallel& tensor_parallel = workload.tensor_parallel;
  const NumberFormat format = multiplied_in(builder, kind);
  const Activation operand = cast(builder, input, is_scaled(format) ? workload.compute : stored_as(format));
  const Bytes operand_size = operand.size * (mode == ParallelMode::column ? builder.sequence_shards() : 1);
  const bool trains =
      std::ranges::any_of(projections, [&](const Projection& each) { return !builder.is_frozen(each.weights.matrix); });
  Operator op{.inputs = {operand.id}, .role = Role::linear};
  if (trains) op.saved = {operand.id};
  if (operand_size > operand.size) {
    op.outputs.push_back(builder.constant(operand_size).id);
    if (tensor_parallel.regathers_input()) {
      op.backward_workspace = operand_size;
    } else {
      op.saved = op.outputs;
    }
  }
  if (workload.transformer_engine && is_scaled(format) && trains)
    op.saved = {op.outputs.emplace_back(builder.constant(scaled_size(format, operand.elements)).id)};

  std::vector<Activation> outputs;
  Count columns = 0;
  Bytes weight_size;
  for (const Projection& projection : projections) {
    const Count elements =
        checked_product(rows, projection.columns) / (mode == ParallelMode::row ? builder.sequence_shards() : 1);
    op.outputs.push_back(outputs.emplace_back(builder.activation(elements, operand.format)).id);
    columns += projection.columns;
    weight_size += size_of(operand.format) * builder.graph().tensors[projection.weights.matrix].elements();
  }
  for (auto projection = projections.rbegin(); projection != projections.rend(); ++projection)
    add_weights(builder, projection->weights, operand.format, op);

  const Bytes output_size = size_of(operand.format) * rows * columns;
  const auto kernel = [&](const MatmulShape& shape, Matmul::Output output) {
    const bool accumulates = output == Matmul::Output::weight_gradient && workload.fused_accumulation;
    const Bytes of_weights =
        accumulates ? weight_size.scaled(2 * (size_of(*workload.fused_accumulation) / size_of(workload.compute)))
                    : weight_size;
    const Matmul matmul{
        .shape = shape, .format = format, .traffic = operand_size + of_weights + output_size, .output = output};
    return kind == LinearKind::convolution ? Kernel(Convolution{matmul}) : Kernel(matmul);
  };
  LinearKernels kernels{kernel({rows, inner, columns}, Matmul::Output::forward)};
  if (trains) kernels.weight_gradient = kernel({columns, rows, inner}, Matmul::Output::weight_gradient);
  if (builder.needs_gradient(operand))
    kernels.input_gradient = kernel({rows, columns, inner}, Matmul::Output::input_gradient);
  schedule_matmul(kernels, mode, mode == ParallelMode::row ? output_size : operand_size, builder, op);

  if (is_scaled(format)) {
    add_scaling_casts(workload, format, operand.size, weight_size,
                      outputs.front().size.scaled(real(columns) / real(projections.front().columns)), op);
  }
  const Weights& first = projections.front().weights;
  if (first.bias && !builder.is_frozen(*first.bias)) op.backward.emplace_back(Elementwise{output_size});
  if (const std::optional<double> stored = quantized_bytes(builder, first.matrix)) {
    const Kernel expand =
        Elementwise{weight_size.scaled(1 + *stored / real(size_of(workload.compute).count())), length(projections)};
    op.outputs.push_back(builder.constant(weight_size).id);
    op.backward_workspace = weight_size;
    op.forward.push_back(expand);
    op.backward.push_back(expand);
  }
  builder.add(std::move(op));
  return outputs;
}

Activation grouped_matmul(GraphBuilder& builder, const Activation& input, const Weights& weights,
                          const MatmulShape& shape, Count experts, Count useful_rows) {
  const Activation output = matmul(builder, input, weights, shape, ParallelMode::none, LinearKind::grouped);
  Operator& op = builder.graph().blocks.back().operators.back();
  for (std::vector<Kernel>* kernels : {&op.forward, &op.backward}) {
    for (Kernel& kernel : *kernels) {
      auto* grouped = std::get_if<Matmul>(&kernel);
      if (grouped == nullptr) continue;
      Count& rows = grouped->output == Matmul::Output::weight_gradient ? grouped->shape.inner : grouped->shape.rows;
      rows = divide_up(rows, experts);
      grouped->batches = experts;
      grouped->masked_flops = 2 * real(rows * experts - useful_rows) * real(shape.inner) * real(shape.columns);
      grouped->expert_weights = size_of(grouped->format) * builder.graph().tensors[weights.matrix].elements();
      grouped->is_sequential = builder.workload().experts.is_sequential;
    }
  }
  return output;
}

Activation embedding(GraphBuilder& builder, TensorId table, Count rows) {
  const NumberFormat format = builder.workload().weights;
  Tensor& tensor = builder.graph().tensors[table];
  tensor.is_embedding = true;
  const Activation indices = builder.constant(Bytes(8) * rows);
  const Activation output = builder.activation(checked_product(rows, tensor.shape.back()), format);
  builder.add({.outputs = {output.id, indices.id},
               .saved = {indices.id},
               .parameters = {table},
               .forward = {Elementwise{output.size * 2}},
               .backward = {Elementwise{size_of(format) * tensor.elements() + output.size * 2, 4}}});
  return output;
}

}  // namespace steptime::models
