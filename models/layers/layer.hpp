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
#include "models/layers/linear_attention.hpp"
#include "models/layers/self_attention.hpp"

namespace steptime::models {

/// The part of a layer that mixes tokens.
using Mixer = std::variant<SelfAttention, LatentAttention, LinearAttention>;
using FeedForward = std::variant<DenseMlp, Experts>;

/// A layer has at least one of its two branches.
struct Layer {
  std::optional<Mixer> mixer;
  std::optional<FeedForward> feed_forward;
  /// The mixer reads the layer's input as it is, since the embedding has just normalised it.
  bool skips_first_norm = false;

  /// Returns the branch of this kind, or null.
  template <class Kind>
  const Kind* find() const {
    if constexpr (std::is_constructible_v<Mixer, Kind>) {
      return mixer ? std::get_if<Kind>(&*mixer) : nullptr;
    } else {
      return feed_forward ? std::get_if<Kind>(&*feed_forward) : nullptr;
    }
  }

  bool operator==(const Layer&) const = default;
};

std::vector<Layer> read_layers(FamilyConfig& source, Count hidden_size);
/// Adds the layer's operators to the open block.
Activation add_layer(TransformerParts& parts, const Layer& layer, const Activation& input);

}  // namespace steptime::models
