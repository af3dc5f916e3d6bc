#include "models/model.hpp"

#include <algorithm>

namespace steptime::models {

Graph Model::graph(const Workload& workload, const Mesh& mesh) const {
  return std::visit([&](const auto& kind) { return build_graph(kind, workload, mesh); }, architecture);
}

std::string Model::shape() const {
  return std::visit([](const auto& kind) { return describe(kind); }, architecture);
}

std::string Model::name_in_checkpoint(const std::string& tensor) const {
  return is_nested && tensor.starts_with("model.") ? "model.language_model" + tensor.substr(tensor.find('.')) : tensor;
}

int Model::layer_count() const {
  if (transformer() != nullptr) return length(transformer()->layers);
  return static_cast<int>(std::ranges::count_if(graph({}).blocks, &Block::is_layer));
}

std::optional<Count> Model::hidden_size() const {
  return transformer() != nullptr ? std::optional(transformer()->hidden_size) : std::nullopt;
}

}  // namespace steptime::models
