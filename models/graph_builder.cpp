#include "models/graph_builder.hpp"

#include <algorithm>

namespace steptime::models {

void GraphBuilder::begin_block(std::string name, bool is_layer) {
  graph_.blocks.push_back({std::move(name), is_layer, {}});
}

TensorId GraphBuilder::tensor(const Module& module, std::string_view name, const std::vector<Count>& shape) {
  const FineTuning& fine_tuning = workload_.fine_tuning;
  const auto declare = [&](const std::string& owner, bool is_new) {
    Tensor& added = graph_.tensors.emplace_back(
        Tensor{name.empty() ? owner : owner + '.' + std::string(name), shape, module.registration});
    added.is_in_layer = graph_.blocks.back().is_layer;
    added.is_frozen = fine_tuning.freezes_any() && !fine_tuning.trains(added.name, is_new);
    if (workload_.fp32_embeddings && shape.size() == 2 && !graph_.blocks.back().is_layer) added.slots_per_element = 2;
    if (added.is_frozen && fine_tuning.lora) {
      const bool is_quantized =
          graph_.blocks.back().is_layer &&
          (module.is_linear ? shape.size() == 2 : shape.size() == 3 && fine_tuning.lora->quantizes_experts);
      added.fixed_bytes = (is_quantized ? fine_tuning.quantized_bytes_per_element() : std::nullopt)
                              .value_or(real(size_of(workload_.weights).count()));
    }
    return static_cast<TensorId>(graph_.tensors.size() - 1);
  };
  if (module.is_new || !fine_tuning.trains_copy_of(module.name)) return declare(module.name, module.is_new);
  add({.parameters = {declare(module.name + ".original_module", false)}});
  return declare(module.name, true);
}

Activation GraphBuilder::activation(Count elements, NumberFormat format) {
  const auto id = static_cast<ActivationId>(graph_.activations.size());
  return graph_.activations.emplace_back(
      Activation{.id = id, .elements = elements, .format = format, .size = size_of(format) * elements});
}

Activation GraphBuilder::like(const Activation& other, NumberFormat format) {
  Activation result = activation(other.elements, format);
  result.needs_gradient = other.needs_gradient;
  result.is_logits = other.is_logits;
  return update(result);
}

Activation GraphBuilder::constant(Bytes size) {
  Activation result = activation(0, NumberFormat::fp32);
  result.size = size;
  result.needs_gradient = false;
  return update(result);
}

Activation GraphBuilder::update(const Activation& activation) {
  const bool needed_one = needs_gradient(activation);
  Activation& stored = graph_.activations[activation.id] = activation;
  stored.needs_gradient = needed_one && activation.needs_gradient;
  return stored;
}

void GraphBuilder::add(Operator op) {
  if (workload_.fine_tuning.freezes_any() &&
      std::ranges::all_of(op.parameters, [&](TensorId id) { return is_frozen(id); }) &&
      std::ranges::none_of(op.inputs, [&](ActivationId id) { return graph_.activations[id].needs_gradient; })) {
    op.has_backward = false;
    op.backward.clear();
    op.saved.clear();
    for (const ActivationId id : op.outputs) graph_.activations[id].needs_gradient = false;
  }
  op.scopes = scopes_;
  graph_.blocks.back().operators.push_back(std::move(op));
}

}  // namespace steptime::models
