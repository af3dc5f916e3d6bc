#include "models/layers/linear_attention.hpp"

#include "models/families/family_config.hpp"
#include "models/layers/transformer_parts.hpp"

namespace steptime::models {
namespace {

Activation convolve(TransformerParts& parts, const LinearAttention& layer, const Activation& input, Count channels) {
  GraphBuilder& builder = parts.builder;
  const Weights weights = declare_weights(builder, parts.module("convolution"), {channels, 1, layer.convolution_size},
                                          layer.convolution_bias ? channels : 0);
  const Activation output = builder.like(input);
  Operator op{.inputs = {input.id},
              .outputs = {output.id},
              .saved = {input.id},
              .parameters = {weights.matrix},
              .forward = {Elementwise{input.size * 2}},
              .backward = {Elementwise{input.size * 3, 2}}};
  if (weights.bias) op.parameters.push_back(*weights.bias);
  builder.add(std::move(op));
  return output;
}

/// `layer` has this rank's heads.
Activation scan(TransformerParts& parts, const LinearAttention& layer, const Activation& operands,
                const Activation& rates) {
  GraphBuilder& builder = parts.builder;
  const Workload& workload = builder.workload();
  const Count keys = layer.key_size;
  const Count values = layer.value_size;
  const Count chunk = layer.chunk_size;
  const bool is_delta = layer.kind == LinearAttention::Kind::gated_delta;
  const Count flops = is_delta ? 6 * keys * values + chunk * (6 * keys + 4 * values)
                               : 4 * keys * values + 2 * chunk * (values + keys * layer.key_heads / layer.value_heads);
  const Count states =
      checked_product(workload.sequences() * divide_up(workload.sequence_length, chunk), layer.value_heads);
  const Activation output =
      builder.activation(checked_product(builder.tokens(), layer.value_heads * values), operands.format);
  // Mamba-2 keeps its states in fp32.
  const Bytes state_size =
      size_of(is_delta ? operands.format : NumberFormat::fp32) * checked_product(states, keys * values);
  const Kernel arithmetic = Matmul{.shape = {chunk, round_up(flops / (2 * values), aligned_elements), values},
                                   .format = workload.other_matmul_format(),
                                   .batches = states};
  Kernel gradients = arithmetic;
  std::get<Matmul>(gradients).output = Matmul::Output::input_gradient;
  const Bytes traffic = (operands.size + output.size) * 4 + state_size * 2;
  Operator op{.inputs = {operands.id, rates.id},
              .outputs = {output.id},
              .saved = {operands.id, rates.id},
              .forward = {arithmetic, Elementwise{traffic, 5}},
              .backward = {gradients, gradients, Elementwise{traffic * 3, 10}}};
  for (const std::string_view role : {"step_bias", "decay", "skip"}) {
    if (parts.model.has(role)) op.parameters.push_back(builder.tensor(parts.module(role), "", {layer.value_heads}));
  }
  builder.add(std::move(op));
  return output;
}

}  // namespace

std::optional<LinearAttention> read_linear_attention(FamilyConfig& source) {
  const std::optional<Value> kind = source.find("linear_attention");
  if (!kind) return std::nullopt;
  constexpr Count max_size = 100'000;
  return LinearAttention{.kind = kind->choice(vocabulary<LinearAttention::Kind>("scan", "gated-delta", "mamba-2")),
                         .key_heads = source.size("linear_key_heads", max_size),
                         .key_size = source.size("linear_key_size", max_size),
                         .value_heads = source.size("linear_value_heads", max_size),
                         .value_size = source.size("linear_value_size", max_size),
                         .convolution_size = source.size("convolution_size", max_size),
                         .chunk_size = source.size("chunk_size", max_size),
                         .convolution_bias = source.flag("convolution_bias"),
                         .projection_bias = source.flag("linear_projection_bias")};
}

Activation add_branch(TransformerParts& parts, const LinearAttention& layer, const Activation& input) {
  GraphBuilder& builder = parts.builder;
  LinearAttention own = layer;
  own.key_heads = parts.share_of(layer.key_heads);
  own.value_heads = parts.share_of(layer.value_heads);
  const Count values = own.value_heads * own.value_size;
  const Count convolved = 2 * own.key_heads * own.key_size + values;

  // Families divide the same features among their projections in different ways.
  std::vector<UpProjection> wanted{{"scan_all", convolved + values + own.value_heads},
                                   {"scan_operands_and_gate", convolved + values},
                                   {"scan_rates", 2 * own.value_heads},
                                   {"scan_operands", convolved},
                                   {"scan_gate", values},
                                   {"scan_write_rate", own.value_heads},
                                   {"scan_decay_rate", own.value_heads}};
  std::erase_if(wanted, [&](const UpProjection& each) { return !parts.model.has(each.role); });
  const std::vector<Activation> projections = parts.project_up(input, wanted, layer.projection_bias);
  const Activation operands =
      builder.activation(checked_product(builder.tokens(), convolved), projections.front().format);
  const Activation gate = builder.activation(checked_product(builder.tokens(), values), operands.format);
  const Activation rates = builder.activation(checked_product(builder.tokens(), own.value_heads), NumberFormat::fp32);
  Operator views{.outputs = {operands.id, gate.id, rates.id},
                 .forward = {Elementwise{rates.size * 4, 4}},
                 .backward = {Elementwise{(operands.size + gate.size) * 2, 4}}};
  for (const Activation& projection : projections) views.inputs.push_back(projection.id);
  builder.add(std::move(views));

  const Activation scanned = scan(parts, own, convolve(parts, own, operands, convolved), rates);
  // One kernel gates and normalises.
  const Activation output = builder.like(scanned);
  const Count norm_width = layer.kind == LinearAttention::Kind::gated_delta ? own.value_size : values;
  builder.add({.inputs = {scanned.id, gate.id},
               .outputs = {output.id},
               .saved = {scanned.id, gate.id},
               .parameters = {builder.tensor(parts.module("scan_norm"), "weight", {norm_width})},
               .forward = {Elementwise{scanned.size * 3}},
               .backward = {Elementwise{scanned.size * 5, 2}}});
  return parts.linear(output, parts.module("scan_output"), values, parts.model.hidden_size, layer.projection_bias,
                      ParallelMode::row);
}

}  // namespace steptime::models
