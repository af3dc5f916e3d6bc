#include "models/transformer_parts.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace steptime {

Module TransformerParts::module(std::string_view role) const {
  const auto in_layer = [](const auto& entry) { return entry.second.find("{layer}") != std::string::npos; };
  const auto found = std::ranges::find(model.modules, role, &ModuleNames::value_type::first);
  ensure(found != model.modules.end(), "a family names every module that it uses");
  const Count position = found - model.modules.begin();
  const Count layers_position = std::ranges::find_if(model.modules, in_layer) - model.modules.begin();
  return {fmt::format(fmt::runtime(found->second), fmt::arg("base", model.head.base), fmt::arg("layer", layer)),
          in_layer(*found) ? std::array{layers_position, layer, position} : std::array<Count, 3>{position}, false,
          role != "router" && role != "head_output" && !role.starts_with("experts")};
}

Weights TransformerParts::weights(const Module& owner, Count inputs, Count outputs, bool bias) {
  const bool transposed = model.transposed_weights && builder.graph().blocks.back().is_layer;
  return declare_weights(builder, owner, transposed ? std::vector{inputs, outputs} : std::vector{outputs, inputs},
                         bias ? outputs : 0);
}

Activation TransformerParts::linear(const Activation& input, const Module& owner, Count inputs, Count outputs,
                                    bool bias, Cut cut) {
  const Count rows = cut == Cut::none ? input.elements / inputs : builder.tokens();
  return adapt(input, product(builder, input, weights(owner, inputs, outputs, bias), {rows, inputs, outputs}, cut),
               owner, inputs, outputs);
}

Activation TransformerParts::adapt(const Activation& input, const Activation& output, const Module& owner, Count inputs,
                                   Count outputs, Count experts, Count ranks) {
  const Tuning& tuning = builder.workload().tuning;
  if (owner.is_new || !tuning.adapts(owner.name, owner.is_linear)) return output;
  const Count rank = tuning.lora->rank * ranks;
  const auto factor = [&](const Activation& source, const char* name, Count inner, Count columns) {
    const Weights own =
        declare_weights(builder, {owner.name + name, owner.registration, true}, {experts * columns, inner}, 0);
    const Activation result = product(builder, source, own, {input.elements / inputs, inner, columns});
    // So that recomputation by operator does not count it among the products.
    builder.graph().blocks.back().operators.back().role = Role::other;
    return result;
  };
  const Activation source = tuning.lora->casts_inputs ? rearrange(builder, input, input.elements) : input;
  return sum(builder, output, factor(factor(source, ".lora_A", inputs, rank), ".lora_B", rank, outputs));
}

Activation TransformerParts::norm_if_present(const Activation& input, std::string_view role, Count width) {
  return model.has(role) ? normalize(builder, input, module(role), model.norm, width) : input;
}

}  // namespace steptime
