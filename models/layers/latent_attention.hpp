// Multi-head latent attention (DeepSeek-AI, arXiv 2405.04434), as it runs in training.
//
// Keys and values go through one narrow latent, and queries through another or through none. Each head's queries and
// keys have a plain part and a rotary part, and all heads share the keys' rotary part. What follows is ordinary
// attention, whose values may be narrower than its keys. Tensor parallelism splits the heads, and every rank has the
// whole of the projections into the latents.
#pragma once

#include "models/graph.hpp"

namespace steptime::models {

class FamilyConfig;
class TransformerParts;

struct LatentAttention {
  AttentionShape shape;
  /// The width of the queries' latent, or zero if they have none.
  Count query_rank = 0;
  Count key_value_rank = 1;
  /// The part of `shape.head_size` that is rotated.
  Count rotary_size = 0;
  /// The projections into the latents have biases, and so has the output's.
  bool bias = false;

  bool operator==(const LatentAttention&) const = default;
};

/// Returns nothing if the family has another kind of attention.
std::optional<LatentAttention> read_latent_attention(FamilyConfig& source);
Activation add_branch(TransformerParts& parts, const LatentAttention& layer, const Activation& input);

}  // namespace steptime::models
