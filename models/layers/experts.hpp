// A mixture of experts sends each of t tokens to k experts, which makes matmuls of tk rows. Tokens are taken to spread
// evenly, and every rank has its share of every expert, so there is no all-to-all.
#pragma once

#include <optional>

#include "models/graph.hpp"

namespace steptime::models {

class FamilyConfig;
class TransformerParts;

struct Experts {
  Count count = 1;
  Count per_token = 1;
  /// The width of each routed expert.
  Count width = 1;
  /// The width of the shared expert, which every token visits, or zero for none.
  Count shared_width = 0;
  /// The router and the experts have biases, and the experts' weights are then stored as (inputs, outputs).
  bool bias = false;
};

/// Returns nothing for a dense model.
std::optional<Experts> read_experts(FamilyConfig& source, Count width);
Activation add_branch(TransformerParts& parts, const Experts& experts, const Activation& input);

}  // namespace steptime::models
