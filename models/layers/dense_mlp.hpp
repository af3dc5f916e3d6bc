// A feed-forward network of width f on a hidden size of h. It has 2hf weights, or 3hf if it is gated.
#pragma once

#include "models/graph.hpp"

namespace steptime::models {

class FamilyConfig;
class TransformerParts;

struct DenseMlp {
  Count width = 1;
  bool bias = false;

  bool operator==(const DenseMlp&) const = default;
};

DenseMlp read_dense_mlp(FamilyConfig& source, Count width);
Activation add_branch(TransformerParts& parts, const DenseMlp& mlp, const Activation& input);

}  // namespace steptime::models
