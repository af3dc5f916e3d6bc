// A mixture of experts: a router sends each token to a few of many MLPs, which run as grouped matmuls. A shared expert
// is a dense MLP that every token visits. models/operators/dispatch.hpp moves the tokens among the ranks.
#pragma once

#include <optional>

#include "models/operators/dispatch.hpp"

namespace steptime::models {

class FamilyConfig;
class TransformerParts;

struct Experts {
  Routing routing;
  /// The width of each routed expert.
  Count width = 1;
  /// The width of the shared expert, which every token visits, or zero for none.
  Count shared_width = 0;
  /// The router and the experts have biases.
  bool bias = false;
  /// The experts' weights are stored as (inputs, outputs).
  bool is_transposed = false;

  bool operator==(const Experts&) const = default;
};

/// Returns nothing for a dense model.
std::optional<Experts> read_experts(FamilyConfig& source, Count width);
Activation add_branch(TransformerParts& parts, const Experts& experts, const Activation& input);

}  // namespace steptime::models
