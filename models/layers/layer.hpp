// One layer: y = x + mixer(norm(x)), then y + feed_forward(norm(y)). A family may put the norms after the sums, or feed
// both branches from x. Tensor parallelism makes the first linear layer of each branch column-parallel and the second
// row-parallel (models/operators/tensor_parallel.hpp).
//
// Each kind of mixer and of feed-forward network has a file here, with its fields, its reader and its `add_branch`.
#pragma once

#include <variant>

#include "models/layers/dense_mlp.hpp"
#include "models/layers/experts.hpp"
#include "models/layers/latent_attention.hpp"
#include "models/layers/self_attention.hpp"

namespace steptime::models {

/// The part of a layer that mixes tokens.
using Mixer = std::variant<SelfAttention, LatentAttention>;
using FeedForward = std::variant<DenseMlp, Experts>;

struct Layer {
  Mixer mixer;
  FeedForward feed_forward;
};

std::vector<Layer> read_layers(FamilyConfig& source, Count hidden_size);
/// Adds the layer's operators to the open block.
Activation add_layer(TransformerParts& parts, const Layer& layer, const Activation& input);

}  // namespace steptime::models
