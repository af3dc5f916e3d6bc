#include "models/explicit_layers.hpp"

#include <fmt/format.h>

#include "core/unit_text.hpp"
#include "models/graph_builder.hpp"

namespace steptime::models {

Graph build_graph(const ExplicitLayers& layers, const Workload& workload, const Mesh& mesh) {
  GraphBuilder builder(workload, mesh);
  builder.graph().has_stated_times = true;
  for (Count index = 0; index < std::ssize(layers); ++index) {
    const ExplicitLayer& layer = layers[index];
    builder.begin_block(fmt::format("layer {}", index), true);
    const Activation saved = builder.constant(layer.activations);
    Operator op{.outputs = {saved.id},
                .saved = {saved.id},
                .forward = {StatedKernel{layer.forward}},
                .backward = {StatedKernel{layer.backward}}};
    if (layer.parameters > 0) {
      op.parameters = {builder.tensor({fmt::format("layers.{}", index)}, "weight", {layer.parameters})};
    }
    builder.add(std::move(op));
  }
  return std::move(builder.graph());
}

std::string describe(const ExplicitLayers& layers) {
  return counted(std::ssize(layers), "layer") + " with stated times";
}

}  // namespace steptime::models
