// Every transformer family is a value of one description, which one builder turns into operators.
//
// A model is an embedding, a list of layers (models/layers/), a last norm and a head. Each weight costs 2 FLOPs per
// token in forward and twice that in backward. Source: the modelling classes of Transformers 5.17, whose tensors the
// tests compare with these.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "models/layers/layer.hpp"
#include "models/operators/pointwise.hpp"

namespace steptime::models {

/// The modules of a family, as roles and name patterns, in the order that it registers them. A part of the model
/// exists if its role is here. In a pattern, {base} is the prefix that a head adds and {layer} is the layer's number.
using ModuleNames = std::vector<std::pair<std::string, std::string>>;

inline constexpr Count max_multi_token_layers = 16;

struct Head {
  std::string base;
  /// The head predicts a token at every position.
  bool vocabulary = false;
  /// The loss on those predictions takes the logits as they are, and does not first cast them to fp32.
  bool narrow_loss = false;
  /// The head has a dense layer on the first token, as BERT's pooler is.
  bool pooler = false;
  /// The family's dense layer and norm come before the classifier too, and not only before the vocabulary.
  bool transforms = false;
  bool transform_bias = true;
  /// The name of a linear layer with `labels` outputs. It is empty if the head has no classifier.
  std::string classifier;
  bool classifier_bias = false;
  Count labels = 2;
};

struct VisionTower;

struct Transformer {
  std::vector<Layer> layers;
  Count hidden_size = 1;
  /// The width of the token embedding and the head, if it is not `hidden_size`. Projections then join the two widths.
  std::optional<Count> embedding_size;
  Count vocabulary = 1;
  Count positions = 0;
  Count token_types = 0;
  // These three are zero unless the model reads images, in square patches.
  Count patch_size = 0;
  Count image_size = 0;
  Count image_channels = 0;
  /// The layers that the config has for predicting further tokens. The Workload says how many of them train.
  Count multi_token_layers = 0;
  /// Parameters outside any layer, which let a typical shape meet a stated count exactly.
  Count spare_parameters = 0;

  Norm norm = Norm::rms;
  Nonlinearity nonlinearity = Nonlinearity::one_kernel;
  bool norm_after_residual = false;
  /// Attention and the feed-forward network both read the layer's input.
  bool parallel_branches = false;
  bool capped_logits = false;
  bool tied_embeddings = false;
  bool embedding_dropout = false;
  bool residual_dropout = false;
  /// Layers store their weights as (inputs, outputs), as GPT-2's Conv1D does.
  bool transposed_weights = false;
  /// The model keeps position and token-type ids as buffers.
  bool index_buffers = false;

  ModuleNames modules;
  Head head;
  /// This is null unless the model reads images besides its tokens.
  std::shared_ptr<const VisionTower> tower;

  bool has(std::string_view role) const;
  /// Returns the first branch of this kind in any layer, or null.
  template <class Kind>
  const Kind* find() const {
    const auto layer = std::ranges::find_if(layers, [](const Layer& each) { return each.find<Kind>() != nullptr; });
    return layer != layers.end() ? layer->template find<Kind>() : nullptr;
  }
  /// The shape of the first attention in any layer. If there is none, it has the heads of the first scan.
  AttentionShape attention() const;
  const Experts* experts() const { return find<Experts>(); }
  bool reads_images() const { return patch_size > 0; }
  /// An image has one token per patch, plus the class token.
  Count tokens_of_image(Count side) const { return (side / patch_size) * (side / patch_size) + 1; }
};

Graph build_graph(const Transformer& transformer, const Workload& workload, const Mesh& mesh);
std::string describe(const Transformer& transformer);

}  // namespace steptime::models
