// Layers that carry a state along the sequence in place of attention: the gated delta rule (Yang, Kautz and
// Hatamizadeh, arXiv 2412.06464) and Mamba-2 (Dao and Gu, arXiv 2405.21060), whose B and C are its keys and queries.
//
// Both project the input, convolve the queries, keys and values over a few tokens, scan, gate and normalise, and
// project back. The scan runs in chunks of C tokens. With keys of width k and values of width v, a value head's forward
// FLOPs per token are
//
//   gated delta   6kv + C (6k + 4v)
//   Mamba-2       4kv + 2Cv, and 2Ck more for each key head
//
// The scan also moves its operands about four times, and writes and reads a k x v state for each chunk and head. It
// saves only its operands, so backward computes the states again, and costs three times forward. This stands for the
// fused kernels of flash-linear-attention and mamba-ssm, and no measurement checks it. Without those packages,
// Transformers runs plain PyTorch, which is slower and saves much more.
#pragma once

#include "models/graph.hpp"

namespace steptime::models {

class FamilyConfig;
class TransformerParts;

struct LinearAttention {
  enum class Kind { gated_delta, mamba_2 };

  Kind kind = Kind::gated_delta;
  Count key_heads = 1;
  Count key_size = 1;
  Count value_heads = 1;
  Count value_size = 1;
  Count convolution_size = 4;
  Count chunk_size = 64;
  bool convolution_bias = false;
  bool projection_bias = false;

  bool operator==(const LinearAttention&) const = default;
};

/// Returns nothing if the family has no such layers.
std::optional<LinearAttention> read_linear_attention(FamilyConfig& source);
Activation add_branch(TransformerParts& parts, const LinearAttention& layer, const Activation& input);

}  // namespace steptime::models
