#include "models/transformer.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/unit_text.hpp"
#include "models/layers/transformer_parts.hpp"
#include "models/operators/loss.hpp"
#include "models/vision_tower.hpp"

namespace steptime::models {
namespace {

class TransformerBuilder {
 public:
  TransformerBuilder(const Transformer& model, const Workload& workload, const Mesh& mesh)
      : model_(model), builder_(workload, mesh), parts_(model, builder_), tokens_(builder_.tokens()) {
    const TensorParallel& tensor_parallel = workload.tensor_parallel;
    vocabulary_ = round_up(parts_.share_of(model.vocabulary), tensor_parallel.pads_vocabulary ? aligned_elements : 1);
  }

  Graph build() {
    const bool has_images = model_.tower && builder_.workload().images_per_sample > 0;
    std::vector<Activation> image_tokens =
        has_images ? add_vision_tower(builder_, *model_.tower) : std::vector<Activation>();
    builder_.begin_block("embedding", false);
    if (model_.tower && !has_images) add_idle_tower(builder_, *model_.tower);
    Activation hidden = model_.reads_images() ? embed_patches() : embed_tokens();
    if (has_images) {
      image_tokens.insert(image_tokens.begin(), hidden);
      hidden = join(builder_, image_tokens, hidden.elements);
    }
    hidden = dropout(builder_, parts_.norm_if_present(hidden, "embedding_norm"), model_.embedding_dropout);
    for (parts_.layer = 0; parts_.layer < std::ssize(model_.layers); ++parts_.layer) {
      builder_.begin_block(fmt::format("layer {}", parts_.layer), true);
      hidden = add_layer(parts_, model_.layers[parts_.layer], hidden);
    }
    std::vector<Activation> further;
    for (Count depth = 0; depth < builder_.workload().multi_token_layers; ++depth, ++parts_.layer)
      further.push_back(multi_token_layer(further.empty() ? hidden : further.back()));
    builder_.begin_block("head", false);
    head(hidden);
    for (const Activation& state : further) score_tokens(state);
    return std::move(builder_.graph());
  }

 private:
  Count outer_width() const { return model_.embedding_size.value_or(model_.hidden_size); }

  Count rotary_size() const {
    if (const auto* latent = model_.find<LatentAttention>()) return latent->rotary_size;
    const auto* attention = model_.find<SelfAttention>();
    return attention != nullptr && attention->rotary ? attention->shape.head_size : 0;
  }

  TensorId table(std::string_view role, Count rows) {
    return builder_.tensor(parts_.module(role), "weight", {rows, model_.hidden_size});
  }

  bool trains_copy_of(std::string_view role) const {
    return model_.has(role) && builder_.workload().fine_tuning.trains_copy_of(parts_.module(role).name);
  }

  /// Declares the embedding's or the head's matrix. Where the two are tied, they share one frozen original.
  TensorId token_matrix(std::string_view role, bool other_has_original) {
    Module module = parts_.module(role);
    module.is_new = model_.tied_embeddings && other_has_original && trains_copy_of(role);
    return builder_.tensor(module, "weight", {vocabulary_, outer_width()});
  }

  Activation embed_tokens() {
    token_table_ = token_matrix("token_embedding", !trains_copy_of("head_output"));
    Activation hidden = close_region(builder_, embedding(builder_, token_table_, tokens_));
    if (model_.embedding_size)
      hidden = parts_.linear(hidden, parts_.module("project_in"), outer_width(), model_.hidden_size, false);
    const Count rows = hidden.elements / model_.hidden_size;
    if (model_.has("type_embedding"))
      hidden = sum(builder_, hidden, embedding(builder_, table("type_embedding", model_.token_types), rows));
    if (model_.has("position_embedding")) {
      const Count length = rows / builder_.workload().sequences();
      hidden = sum(builder_, hidden, embedding(builder_, table("position_embedding", model_.positions), length));
    }
    // The buffers are the rotary frequencies, and a copy of their initial values.
    builder_.graph().float_buffers = size_of(NumberFormat::fp32) * divide_up(rotary_size(), 2) * 2;
    if (model_.index_buffers) builder_.graph().integer_buffers = Bytes(8) * model_.positions * 2;
    return hidden;
  }

  Activation embed_patches() {
    const Workload& workload = builder_.workload();
    const Count width = model_.hidden_size;
    const Count side = model_.patch_size;
    const MatmulShape shape{tokens_ - workload.samples, model_.image_channels * side * side, width};
    Activation pixels = builder_.activation(checked_product(shape.rows, shape.inner), workload.weights);
    pixels.needs_gradient = false;
    builder_.add({.outputs = {builder_.update(pixels).id}});
    const Weights weights =
        declare_weights(builder_, parts_.module("patch_embedding"), {width, model_.image_channels, side, side}, width);
    const Activation patches = matmul(builder_, pixels, weights, shape, ParallelMode::none, LinearKind::convolution);

    const Activation hidden = builder_.activation(checked_product(tokens_, width), workload.weights);
    const Count positions = model_.tokens_of_image(model_.image_size);
    builder_.add({.inputs = {patches.id},
                  .outputs = {hidden.id},
                  .parameters = {builder_.tensor(parts_.module("patch_positions"), "", {1, positions, width}),
                                 builder_.tensor(parts_.module("class_token"), "", {1, 1, width})},
                  .forward = {Elementwise{hidden.size * 4, 2}},
                  .backward = {Elementwise{hidden.size * 3, 3}}});
    return hidden;
  }

  /// Joins the hidden state with the next token's embedding, and runs one more layer like the last. The result goes
  /// through the shared head. Source: Megatron-Core 0.21.0, transformer/multi_token_prediction.py.
  Activation multi_token_layer(const Activation& hidden) {
    builder_.begin_block(fmt::format("layer {}", parts_.layer), true);
    builder_.graph().blocks.back().is_extra = true;
    const Count width = model_.hidden_size;
    const auto own = [&](std::string_view name) {
      return parts_.last_module(fmt::format("{}layers.{}.{}", model_.head.base, parts_.layer, name));
    };
    const auto norm = [&](const Activation& input, std::string_view name) {
      return normalize(builder_, input, own(name), model_.norm, width);
    };
    const Activation next = norm(close_region(builder_, embedding(builder_, token_table_, tokens_)), "enorm");
    const Activation both = join(builder_, {next, norm(hidden, "hnorm")}, 2 * hidden.elements);
    const Activation input = parts_.linear(both, own("eh_proj"), 2 * width, width, false);
    return norm(add_layer(parts_, model_.layers.back(), input), "shared_head.norm");
  }

  void head(const Activation& input) {
    const Head& head = model_.head;
    const Count width = outer_width();
    if (model_.spare_parameters > 0) {
      const Count elements = parts_.share_of(model_.spare_parameters);
      builder_.add({.parameters = {builder_.tensor(parts_.last_module("spare"), "", {elements})}});
    }
    Activation hidden = parts_.norm_if_present(input, "final_norm");
    if (model_.embedding_size)
      hidden = parts_.linear(hidden, parts_.module("project_out"), model_.hidden_size, width, false);
    Activation features = hidden;
    if (head.pooler || model_.reads_images())
      features = rearrange(builder_, hidden, builder_.workload().samples * width);
    if (head.pooler) {
      features = parts_.linear(features, parts_.module("pooler"), width, width, true);
      features = nonlinearity(builder_, features, Nonlinearity::one_kernel);
    }
    if (head.vocabulary) predict_tokens(hidden);
    if (head.classifier.empty()) return;
    if (head.transforms) features = transform(features);
    const Module classifier = parts_.last_module(head.classifier);
    cross_entropy(builder_, parts_.linear(features, classifier, width, head.labels, head.classifier_bias),
                  {features.elements / width, width, head.labels});
  }

  Activation transform(const Activation& input) {
    if (!model_.has("head_transform")) return input;
    const Activation hidden =
        parts_.linear(input, parts_.module("head_transform"), outer_width(), outer_width(), model_.head.transform_bias);
    return parts_.norm_if_present(nonlinearity(builder_, hidden, model_.nonlinearity), "head_norm");
  }

  void predict_tokens(Activation hidden) {
    hidden = transform(hidden);
    const bool is_tied = model_.tied_embeddings && !trains_copy_of("token_embedding") && !trains_copy_of("head_output");
    Weights& weights = head_weights_ = {is_tied ? token_table_ : token_matrix("head_output", true)};
    if (model_.has("head_bias")) {
      weights.bias = builder_.tensor(parts_.module("head_bias"), "", {vocabulary_});
      // Untying gives the output layer a bias of its own, and leaves the shared one in the model, unused.
      if (!model_.tied_embeddings) {
        builder_.add({.parameters = {*weights.bias}});
        weights.bias = builder_.tensor(parts_.module("head_output"), "bias", {vocabulary_});
      }
    }
    score_tokens(hidden);
  }

  void score_tokens(const Activation& hidden) {
    const Count width = outer_width();
    const MatmulShape shape{tokens_, width, vocabulary_};
    Activation logits = matmul(builder_, hidden, head_weights_, shape, ParallelMode::column);
    if (const std::optional<Lora>& lora = builder_.workload().fine_tuning.lora;
        lora && !lora->targets.empty() && model_.has("head_output"))
      logits = parts_.adapt(hidden, logits, parts_.module("head_output"), width, vocabulary_);
    // Any other loss caps the logits itself.
    logits.is_logits = true;
    if (model_.capped_logits && builder_.workload().loss == Loss::unfused)
      logits = soft_cap(builder_, builder_.update(logits));
    cross_entropy(builder_, logits, shape, ParallelMode::column, model_.head.narrow_loss);
  }

  const Transformer& model_;
  GraphBuilder builder_;
  TransformerParts parts_;
  Count tokens_;
  /// This rank's share of the vocabulary.
  Count vocabulary_ = 0;
  TensorId token_table_ = 0;
  Weights head_weights_;
};

}  // namespace

bool Transformer::has(std::string_view role) const {
  return std::ranges::find(modules, role, &ModuleNames::value_type::first) != modules.end();
}

AttentionShape Transformer::attention() const {
  if (const auto* plain = find<SelfAttention>()) return plain->shape;
  if (const auto* latent = find<LatentAttention>()) return latent->shape;
  const auto* scan = find<LinearAttention>();
  return scan != nullptr ? AttentionShape{.heads = scan->value_heads, .key_value_heads = scan->key_heads}
                         : AttentionShape();
}

Graph build_graph(const Transformer& transformer, const Workload& workload, const Mesh& mesh) {
  return TransformerBuilder(transformer, workload, mesh).build();
}

std::string describe(const Transformer& transformer) {
  const AttentionShape attention = transformer.attention();
  const auto* mlp = transformer.find<DenseMlp>();
  const Count scans = std::ranges::count_if(
      transformer.layers, [](const Layer& layer) { return layer.find<LinearAttention>() != nullptr; });
  const Experts* experts = transformer.experts();
  return fmt::format(
      "{}{}, hidden {}, {}{}, feed-forward {}{}, {}", counted(length(transformer.layers), "layer"),
      scans > 0 ? fmt::format(" ({} with linear attention)", scans) : "", transformer.hidden_size,
      counted(attention.heads, "head"),
      attention.key_value_heads == attention.heads ? "" : fmt::format(" ({} key-value)", attention.key_value_heads),
      experts != nullptr ? experts->width
      : mlp != nullptr   ? mlp->width
                         : 0,
      experts == nullptr ? ""
                         : fmt::format(" x {} of {} experts", experts->routing.per_token, experts->routing.experts),
      transformer.reads_images()
          ? fmt::format("patches of {} pixels", transformer.patch_size)
          : fmt::format("vocabulary {}{}", transformer.vocabulary,
                        transformer.tower ? fmt::format("; a vision tower of {}",
                                                        counted(length(transformer.tower->encoder.layers), "layer"))
                                          : ""));
}

}  // namespace steptime::models
