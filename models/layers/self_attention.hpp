// Multi-head or grouped-query attention. With a width of h, a query heads and k key-value heads of width d, it has
// 2hd(a + k) weights. models/operators/attention.hpp adds the scores.
#pragma once

#include "models/graph.hpp"

namespace steptime::models {

class FamilyConfig;
class TransformerParts;

struct SelfAttention {
  /// The shape of the whole layer, before tensor parallelism divides its heads.
  AttentionShape shape;
  bool rotary = false;
  bool query_key_value_bias = false;
  bool output_bias = false;
  /// Queries and keys are normalised over all their heads together.
  bool norms_across_heads = false;
  /// The queries' projection also makes a gate for the attention's result.
  bool is_gated = false;
  /// The values come from the keys' projection, and have none of their own.
  bool reuses_keys = false;

  bool operator==(const SelfAttention&) const = default;
};

/// Reads the attention of each of `layers` layers, which differ in whether they have the sliding window.
std::vector<SelfAttention> read_self_attention(FamilyConfig& source, Count hidden_size, Count layers);
Activation add_branch(TransformerParts& parts, const SelfAttention& layer, const Activation& input);

}  // namespace steptime::models
