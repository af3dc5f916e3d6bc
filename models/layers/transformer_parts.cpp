#include "models/layers/transformer_parts.hpp"

#include <algorithm>
#include <span>

#include <fmt/format.h>

namespace steptime::models {

Module TransformerParts::module(std::string_view role) const {
  const auto in_layer = [](const auto& entry) { return entry.second.find("{layer}") != std::string::npos; };
  const auto found = std::ranges::find(model.modules, role, &ModuleNames::value_type::first);
  ensure(found != model.modules.end(), "a family names every module that it uses");
  const Count position = found - model.modules.begin();
  // The modules of a list of layers are consecutive, and are registered layer by layer.
  auto first = found;
  while (first != model.modules.begin() && in_layer(*std::prev(first))) --first;
  const Count layers_position = first - model.modules.begin() + registration_offset;
  return {
      .name = fmt::format(fmt::runtime(found->second), fmt::arg("base", model.head.base), fmt::arg("layer", layer)),
      .registration = in_layer(*found) ? std::array{layers_position, layer, position}
                                       : std::array<Count, 3>{position + registration_offset},
      .is_new = false,
      .is_linear = role != "router" && role != "convolution" && role != "head_output" && !role.starts_with("experts")};
}

Weights TransformerParts::weights(const Module& owner, Count inputs, Count outputs, bool bias) {
  const bool transposed = model.transposed_weights && builder.graph().blocks.back().is_layer;
  return declare_weights(builder, owner, transposed ? std::vector{inputs, outputs} : std::vector{outputs, inputs},
                         bias ? outputs : 0);
}

Activation TransformerParts::linear(const Activation& input, const Module& owner, Count inputs, Count outputs,
                                    bool bias, ParallelMode mode) {
  const Count rows = mode == ParallelMode::none ? input.elements / inputs : builder.tokens();
  return adapt(input, matmul(builder, input, weights(owner, inputs, outputs, bias), {rows, inputs, outputs}, mode),
               owner, inputs, outputs);
}

Activation TransformerParts::adapt(const Activation& input, const Activation& output, const Module& owner, Count inputs,
                                   Count outputs, Count experts, Count ranks) {
  const FineTuning& fine_tuning = builder.workload().fine_tuning;
  if (owner.is_new || !fine_tuning.adapts(owner.name, owner.is_linear)) return output;
  const Count rank = fine_tuning.lora->rank * ranks;
  const auto factor = [&](const Activation& source, const char* name, Count inner, Count columns) {
    const Weights own =
        declare_weights(builder, {owner.name + name, owner.registration, true}, {experts * columns, inner}, 0);
    const Activation result = matmul(builder, source, own, {input.elements / inputs, inner, columns});
    // Per-operator recomputation must not count an adapter among the matmuls.
    builder.graph().blocks.back().operators.back().role = Role::other;
    return result;
  };
  std::vector<Operator>& operators = builder.graph().blocks.back().operators;
  const std::size_t first = operators.size();
  // PEFT casts the input to the adapter's format, and autocast casts it back.
  const Activation cast_input = fine_tuning.lora->casts_inputs && input.format != NumberFormat::fp32
                                    ? round_trip(builder, input, NumberFormat::fp32)
                                    : input;
  const Activation source = dropout(builder, cast_input, fine_tuning.lora->dropout > 0);
  const Activation result =
      sum(builder, output, scale(builder, factor(factor(source, ".lora_A", inputs, rank), ".lora_B", rank, outputs)));
  for (Operator& op : std::span(operators).subspan(first)) op.is_adapter = true;
  return result;
}

Activation TransformerParts::norm_if_present(const Activation& input, std::string_view role, Count width) {
  return model.has(role) ? normalize(builder, input, module(role), model.norm, width) : input;
}

/// Megatron and fused kernels join the projections of one input into one matmul. The projections are in effect joined
/// too when an all-gather overlaps them, or when their input is scaled to fp8 once, before the all-gather.
bool TransformerParts::joins_projections() const {
  const Workload& workload = builder.workload();
  const TensorParallel& split = workload.tensor_parallel;
  return workload.fusion == Fusion::fused || (builder.tensor_ranks() > 1 && split.asynchronous_backward) ||
         split.overlap || (split.sequence_parallel && is_scaled(workload.block_matmul_format));
}

std::vector<Activation> TransformerParts::project_up(const Activation& input, const std::vector<UpProjection>& layers,
                                                     bool bias) {
  if (joins_projections()) return project_up_jointly(input, layers, bias);
  const bool is_gathered = builder.workload().tensor_parallel.sequence_parallel;
  const Activation source = is_gathered ? open_region(builder, input) : input;
  std::vector<Activation> results;
  results.reserve(layers.size());
  for (const auto& [role, width, norm, norm_width] : layers) {
    const Activation wide = linear(source, module(role), model.hidden_size, width, bias,
                                   is_gathered ? ParallelMode::none : ParallelMode::column);
    results.push_back(norm_if_present(wide, norm, norm_width));
  }
  return results;
}

std::vector<Activation> TransformerParts::project_up_jointly(const Activation& input,
                                                             const std::vector<UpProjection>& layers, bool bias) {
  std::vector<Projection> projections;
  projections.reserve(layers.size());
  for (const UpProjection& each : layers)
    projections.push_back({weights(module(each.role), model.hidden_size, each.width, bias), each.width});
  std::vector<Activation> results =
      joint_matmul(builder, input, projections, builder.tokens(), model.hidden_size, ParallelMode::column);
  for (int index = 0; index < length(layers); ++index) {
    const auto& [role, width, norm, norm_width] = layers[index];
    results[index] =
        norm_if_present(adapt(input, results[index], module(role), model.hidden_size, width), norm, norm_width);
  }
  return results;
}

Activation TransformerParts::gated_halves(const Activation& both) {
  const auto [gate, up] = split(builder, both, both.elements / 2);
  return gated(builder, gate, up, model.nonlinearity);
}

}  // namespace steptime::models
