#include "models/operators/pointwise.hpp"

namespace steptime::models {
namespace {

constexpr NumberFormat fp32 = NumberFormat::fp32;
constexpr Elementwise::Kind strided = Elementwise::Kind::strided;

/// Returns no kernel under torch.compile, which fuses `kernel` into its neighbour.
std::vector<Kernel> unless_compiled(const GraphBuilder& builder, const Kernel& kernel) {
  if (builder.workload().fusion == Fusion::compiled) return {};
  return {kernel};
}

Activation gelu_by_parts(GraphBuilder& builder, const Activation& input) {
  // Autocast runs pow in fp32, which widens everything after it.
  const Activation wide = cast(builder, input, builder.workload().autocast() ? fp32 : input.format);
  const Activation half_input = builder.constant(input.size);
  const Activation tanh_and_its_successor = builder.constant(wide.size * 2);
  const Activation output = builder.like(wide);
  builder.add({.inputs = {wide.id},
               .outputs = {output.id, half_input.id, tanh_and_its_successor.id},
               .saved = {wide.id, half_input.id, tanh_and_its_successor.id},
               .forward = {Elementwise{wide.size * 18, 8}},
               .backward = {Elementwise{wide.size * 28, 11}}});
  return output;
}

/// Unfused RMSNorm runs x.float(), pow, mean, add, rsqrt, a multiply, a cast back, and a multiply by the weight.
Activation rms_norm_by_parts(GraphBuilder& builder, const Activation& input, TensorId weight, Count rows, Norm kind) {
  const Activation wide = cast(builder, input, fp32);
  const Activation scales = builder.constant(size_of(fp32) * rows);
  const Activation normalized = builder.constant(kind == Norm::rms_in_fp32 ? wide.size : input.size);
  const Activation output =
      builder.activation(input.elements, builder.workload().autocast() && kind == Norm::rms ? fp32 : input.format);
  const Bytes narrowing = input.format == fp32 ? Bytes() : wide.size + input.size;
  builder.add({.inputs = {wide.id},
               .outputs = {output.id, scales.id, normalized.id},
               .saved = builder.is_frozen(weight) ? std::vector{wide.id, scales.id}
                                                  : std::vector{wide.id, scales.id, normalized.id},
               .parameters = {weight},
               .forward = {Elementwise{wide.size * 5 + narrowing + input.size + output.size, 7, strided}},
               .backward = {Elementwise{wide.size * 17 + narrowing + input.size * 6, 14, strided}}});
  return output;
}

}  // namespace

Activation cast(GraphBuilder& builder, const Activation& input, NumberFormat format) {
  if (input.format == format) return input;
  const Activation output = builder.like(input, format);
  const std::vector<Kernel> kernels = unless_compiled(builder, Elementwise{input.size + output.size, 1, strided});
  builder.add({.inputs = {input.id}, .outputs = {output.id}, .forward = kernels, .backward = kernels});
  return output;
}

Activation sum(GraphBuilder& builder, const Activation& left, const Activation& right) {
  const Activation output = builder.like(left, right.format == fp32 ? fp32 : left.format);
  // Under autocast, a branch in 16 bits is added to a residual in fp32, and the branch's gradient is cast back.
  const bool is_mixed = left.format != right.format && builder.workload().fusion != Fusion::compiled;
  const Activation& narrow = left.format == output.format ? right : left;
  builder.add({.inputs = {left.id, right.id},
               .outputs = {output.id},
               .forward = {Elementwise{left.size + right.size + output.size, 1,
                                       is_mixed ? strided : Elementwise::Kind::pointwise}},
               .backward = is_mixed ? std::vector<Kernel>{Elementwise{narrow.size + output.size, 1, strided}}
                                    : std::vector<Kernel>(),
               .passes_gradient = true});
  return output;
}

Activation scale(GraphBuilder& builder, const Activation& input) {
  const Activation output = builder.like(input);
  const std::vector<Kernel> kernels = unless_compiled(builder, Elementwise{input.size * 2});
  builder.add({.inputs = {input.id}, .outputs = {output.id}, .forward = kernels, .backward = kernels});
  return output;
}

Activation promote(GraphBuilder& builder, const Activation& input, NumberFormat format) {
  if (input.format == format) return input;
  const Activation output = builder.like(input, format);
  builder.add({.inputs = {input.id}, .outputs = {output.id}});
  return output;
}

Activation round_trip(GraphBuilder& builder, const Activation& input, NumberFormat format) {
  const Activation middle = builder.workload().fusion == Fusion::compiled ? input : promote(builder, input, format);
  const Activation output = builder.like(input);
  const std::vector<Kernel> kernels =
      unless_compiled(builder, Elementwise{(input.size + size_of(format) * input.elements) * 2, 2, strided});
  builder.add(
      {.inputs = {middle.id}, .outputs = {output.id}, .held = {input.id}, .forward = kernels, .backward = kernels});
  return output;
}

Activation dropout(GraphBuilder& builder, const Activation& input, bool active) {
  if (!active) return input;
  const Activation output = builder.like(input);
  const Activation mask = builder.constant(Bytes(input.elements));
  const std::vector<Kernel> kernels = unless_compiled(builder, Elementwise{input.size * 2 + mask.size});
  builder.add({.inputs = {input.id},
               .outputs = {output.id, mask.id},
               .saved = {mask.id},
               .forward = kernels,
               .backward = kernels});
  return output;
}

Activation nonlinearity(GraphBuilder& builder, const Activation& input, Nonlinearity kind) {
  if (kind == Nonlinearity::gelu_by_parts && !builder.workload().fused()) return gelu_by_parts(builder, input);
  const Activation output = builder.like(input);
  builder.add({.inputs = {input.id},
               .outputs = {output.id},
               .saved = {kind == Nonlinearity::relu ? output.id : input.id},
               .forward = {Elementwise{input.size * 2}},
               .backward = {Elementwise{input.size * 3}}});
  return output;
}

Activation gated(GraphBuilder& builder, const Activation& gate, const Activation& up, Nonlinearity kind) {
  const bool fused = builder.workload().fused();
  const Activation factor = fused ? gate : nonlinearity(builder, gate, kind);
  const Activation output = builder.like(up);
  builder.add({.inputs = {factor.id, up.id},
               .outputs = {output.id},
               .saved = {factor.id, up.id},
               .forward = {Elementwise{up.size * 3}},
               .backward = {fused ? Elementwise{up.size * 5} : Elementwise{up.size * 6, 2}},
               .overwrites_inputs = builder.workload().fusion == Fusion::fused &&
                                    !builder.workload().transformer_engine && kind != Nonlinearity::relu});
  return output;
}

Activation normalize(GraphBuilder& builder, const Activation& input, const Module& module, Norm kind, Count width) {
  const Workload& workload = builder.workload();
  const Count rows = input.elements / width;
  std::vector<TensorId> parameters;
  if (kind != Norm::layer_without_weights) parameters.push_back(builder.tensor(module, "weight", {width}));
  const bool is_rms = kind == Norm::rms || kind == Norm::rms_in_fp32;
  if (is_rms && !workload.fused()) return rms_norm_by_parts(builder, input, parameters.front(), rows, kind);
  if (kind == Norm::layer) parameters.push_back(builder.tensor(module, "bias", {width}));

  const Activation operand = cast(builder, input, workload.autocast() ? fp32 : input.format);
  const Activation statistics = builder.constant(size_of(fp32) * rows * (is_rms ? 1 : 2));
  const Activation output = builder.like(operand);
  builder.add({.inputs = {operand.id},
               .outputs = {output.id, statistics.id},
               .saved = {operand.id, statistics.id},
               .parameters = parameters,
               .forward = {Elementwise{operand.size * 2, 1, Elementwise::Kind::norm}},
               .backward = {Elementwise{operand.size * 3, 2,
                                        workload.fusion == Fusion::fused ? Elementwise::Kind::norm
                                                                         : Elementwise::Kind::pytorch_norm_backward}}});
  return output;
}

Activation rotary_embedding(GraphBuilder& builder, const Activation& input, Count elements) {
  const Activation output = builder.like(input);
  // x * cos + cat(-x2, x1) * sin. Under autocast the tables are fp32, and so are the products.
  const Bytes size = size_of(builder.workload().autocast() ? fp32 : input.format) * elements;
  const Kernel kernel = builder.workload().fused() ? Elementwise{size_of(input.format) * elements * 2}
                                                   : Elementwise{size * 10, 5, strided};
  builder.add({.inputs = {input.id}, .outputs = {output.id}, .forward = {kernel}, .backward = {kernel}});
  return output;
}

Activation rearrange(GraphBuilder& builder, const Activation& input, Count elements) {
  const Activation output = builder.activation(elements, input.format);
  const Kernel kernel = Elementwise{input.size + output.size, 1, strided};
  builder.add({.inputs = {input.id}, .outputs = {output.id}, .forward = {kernel}, .backward = {kernel}});
  return output;
}

Activation join(GraphBuilder& builder, const std::vector<Activation>& inputs, Count elements) {
  const Activation output = builder.activation(elements, inputs.front().format);
  const Kernel kernel = Elementwise{output.size * 2};
  Operator op{.outputs = {output.id}, .forward = {kernel}, .backward = {kernel}};
  for (const Activation& input : inputs) op.inputs.push_back(input.id);
  builder.add(std::move(op));
  return output;
}

std::pair<Activation, Activation> split(GraphBuilder& builder, const Activation& input, Count elements) {
  const Activation first = builder.activation(elements, input.format);
  const Activation second = builder.activation(input.elements - elements, input.format);
  // Both parts are views, but eager PyTorch joins their gradients with a copy.
  Operator op{.inputs = {input.id}, .outputs = {first.id, second.id}};
  if (!builder.workload().fused()) op.backward = {Elementwise{input.size * 2}};
  builder.add(std::move(op));
  return {first, second};
}

Activation soft_cap(GraphBuilder& builder, const Activation& input) {
  const Activation output = builder.like(input);
  // Divide, tanh and multiply. The tanh saves its result.
  const Activation bounded = builder.constant(input.size);
  builder.add({.inputs = {input.id},
               .outputs = {output.id, bounded.id},
               .saved = {bounded.id},
               .forward = {Elementwise{input.size * 6, 3}},
               .backward = {Elementwise{input.size * 7, 3}}});
  return output;
}

}  // namespace steptime::models
