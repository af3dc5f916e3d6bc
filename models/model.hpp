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

  Graph graph(const Workload& workload) const {
    return std::visit([&](const auto& kind) { return build_graph(kind, workload); }, architecture);
  }

  std::string shape() const {
    return std::visit([](const auto& kind) { return describe(kind); }, architecture);
  }
};

}  // namespace steptime
