#pragma once

#include <string>
#include <variant>

#include "core/limits.hpp"
#include "models/explicit_layers.hpp"
#include "models/resnet.hpp"
#include "models/transformer.hpp"

namespace steptime {

using Architecture = std::variant<Transformer, ResNet, ExplicitLayers>;

struct Model {
  std::string name;
  Architecture architecture;
  /// Only the parameter count was given.
  bool shape_is_assumed = false;
  /// The family that stands in for its own, which makes it approximate. Empty if none does.
  std::string treated_as;
  /// What its config has that the architecture leaves out.
  std::vector<std::string> not_modelled;
  /// It is the language model inside a multimodal one.
  bool is_nested = false;

  /// Transformers 5 puts a nested language model's tensors under model.language_model.
  std::string name_in_checkpoint(const std::string& tensor) const {
    return is_nested && tensor.starts_with("model.") ? "model.language_model" + tensor.substr(tensor.find('.'))
                                                     : tensor;
  }

  /// One rank's share of the model.
  Graph graph(const Workload& workload, const Mesh& mesh = {}) const {
    return std::visit([&](const auto& kind) { return build_graph(kind, workload, mesh); }, architecture);
  }

  std::string shape() const {
    return std::visit([](const auto& kind) { return describe(kind); }, architecture);
  }
};

}  // namespace steptime
