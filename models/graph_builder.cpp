#include "models/graph_builder.hpp"

namespace steptime {

Kernel pieces_of(Kernel kernel, Count count, Count total) {
  const double share = real(count) / real(total);
  kernel.traffic = kernel.traffic.scaled(share);
  kernel.launches *= static_cast<int>(count);
  kernel.flops *= share;
  kernel.useful_flops *= share;
  return kernel;
}

void GraphBuilder::begin_block(std::string name, bool is_layer) {
  graph_.blocks.push_back({std::move(name), is_layer, {}});
}

TensorId GraphBuilder::tensor(const Module& module, std::string_view name, std::vector<Count> shape) {
  graph_.tensors.push_back(
      {name.empty() ? module.name : module.name + '.' + std::string(name), std::move(shape), module.registration});
  return static_cast<TensorId>(graph_.tensors.size() - 1);
}

Activation GraphBuilder::activation(Count elements, NumberFormat format) {
  const auto id = static_cast<ActivationId>(graph_.activations.size());
  return graph_.activations.emplace_back(Activation{id, elements, format, size_of(format) * elements});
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

Activation GraphBuilder::update(const Activation& activation) { return graph_.activations[activation.id] = activation; }

}  // namespace steptime
