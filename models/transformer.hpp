// Every transformer family is a value of one description, which one builder turns into operators.
//
// An embedding, L layers, a last norm and a head. A layer of width h with a query heads and k key-value heads of width
// d has 2hd(a + k) weights in attention. Its feed-forward network of width f has 2hf, or 3hf if it is gated. Each
// weight costs 2 FLOPs a token in forward and twice that in backward; models/operators/attention.hpp adds the scores.
// Source: the modelling classes of Transformers 5.17, whose tensors the tests compare with these.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "models/operators/attention.hpp"
#include "models/operators/pointwise.hpp"

namespace steptime {

/// The modules of a family, as roles and name patterns, in the order that it registers them. A part of the model
/// exists if its role is here. In a pattern, {base} is the prefix that a head adds and {layer} is the layer's number.
using ModuleNames = std::vector<std::pair<std::string, std::string>>;

struct Head {
  std::string base;
  /// Predicts a token at every position.
  bool vocabulary = false;
  /// A dense layer on the first token.
  bool pooler = false;
  /// The name of a linear layer with `labels` outputs; empty for none.
  std::string classifier;
  bool classifier_bias = false;
  Count labels = 2;
};

struct Transformer {
  Count layers = 1;
  Count hidden_size = 1;
  /// The width of the token embedding and the head, where projections join them to layers of another.
  std::optional<Count> embedding_size;
  Count intermediate_size = 1;
  Count vocabulary = 1;
  Count positions = 0;
  Count token_types = 0;
  AttentionShape attention;
  Count first_windowed_layer = 0;
  /// Unless it is zero, the last of every so many layers has no window.
  Count full_attention_period = 0;
  /// Where the config lists its layers, whether each has the window. It overrules the two above.
  std::vector<bool> windowed_layers;
  /// Only of a model that reads images, in square patches.
  Count patch_size = 0;
  Count image_size = 0;
  Count image_channels = 0;
  /// Zero for a dense model.
  Count experts = 0;
  Count experts_per_token = 0;
  /// The first layers of a mixture, which are dense and have a width of their own.
  Count dense_layers = 0;
  Count dense_size = 0;
  /// Of the expert that every token visits, if there is one.
  Count shared_expert_size = 0;
  /// Parameters outside any layer, which let a typical shape meet a stated count exactly.
  Count spare_parameters = 0;

  Norm norm = Norm::rms;
  Nonlinearity nonlinearity = Nonlinearity::one_kernel;
  bool norm_after_residual = false;
  /// Attention and the feed-forward network both read the layer's input.
  bool parallel_branches = false;
  bool rotary = false;
  bool capped_logits = false;
  bool tied_embeddings = false;
  bool query_key_value_bias = false;
  bool attention_output_bias = false;
  bool feed_forward_bias = false;
  /// Of the router and the experts, whose weights are then stored as (inputs, outputs).
  bool expert_bias = false;
  /// Queries and keys are normalised over all their heads together.
  bool norms_across_heads = false;
  bool embedding_dropout = false;
  bool residual_dropout = false;
  /// Layers store their weights as (inputs, outputs), as GPT-2's Conv1D does.
  bool transposed_weights = false;
  /// Keeps position and token-type ids as buffers.
  bool index_buffers = false;

  ModuleNames modules;
  Head head;

  bool has(std::string_view role) const;
  bool reads_images() const { return patch_size > 0; }
  /// The patches, and the class token.
  Count tokens_of_image(Count side) const { return (side / patch_size) * (side / patch_size) + 1; }
};

Graph build_graph(const Transformer& transformer, const Workload& workload, const Mesh& mesh);
std::string describe(const Transformer& transformer);

}  // namespace steptime
