#include "models/vision_tower.hpp"

#include <numeric>

#include <fmt/format.h>

#include "models/layers/transformer_parts.hpp"

namespace steptime::models {
namespace {

/// A tower's modules are registered this far before the language model's, or after them.
constexpr Count registration_distance = 1000;

Workload workload_of_images(Workload workload, const VisionTower& tower) {
  workload.samples = checked_product(workload.sequences(), workload.images_per_sample);
  workload.objective = Objective::language_model;
  workload.mean_sequence_length.reset();
  workload.sequence_length = tower.tokens_of_image(workload.image_size) * tower.merge_size * tower.merge_size;
  workload.tensor_parallel = {};
  workload.fp32_embeddings = false;
  return workload;
}

class TowerBuilder {
 public:
  TowerBuilder(GraphBuilder& builder, const VisionTower& tower)
      : builder_(builder), tower_(tower), model_(tower.encoder), parts_(model_, builder) {
    parts_.registration_offset = -registration_distance;
  }

  std::vector<Activation> build() {
    begin_block("vision embedding", false);
    Activation hidden = parts_.norm_if_present(embed_patches(), "embedding_norm");
    std::vector<Activation> tapped;
    for (parts_.layer = 0; parts_.layer < std::ssize(model_.layers); ++parts_.layer) {
      begin_block(fmt::format("vision layer {}", parts_.layer), true);
      hidden = add_layer(parts_, model_.layers[parts_.layer], hidden);
      if (std::ranges::count(tower_.tapped_layers, parts_.layer) > 0) tapped.push_back(hidden);
    }
    begin_block("vision projector", false);
    std::vector<Activation> tokens;
    for (parts_.layer = 0; parts_.layer < std::ssize(tapped); ++parts_.layer)
      tokens.push_back(project_tapped(tapped[parts_.layer]));
    hidden = parts_.norm_if_present(hidden, "final_norm");
    if (tower_.registers_projector_last) parts_.registration_offset = registration_distance;
    tokens.push_back(project(hidden));
    return tokens;
  }

 private:
  void begin_block(std::string name, bool is_layer) {
    builder_.begin_block(std::move(name), is_layer);
    builder_.graph().blocks.back().is_extra = true;
  }

  Count merged_patches() const { return tower_.merge_size * tower_.merge_size; }
  Count joined_width() const { return checked_product(model_.hidden_size, tower_.pools ? 1 : merged_patches()); }

  Activation embed_patches() {
    std::vector<Count> shape = tower_.patch_shape;
    const Count inputs = std::accumulate(shape.begin(), shape.end(), Count{1},
                                         [](Count left, Count right) { return checked_product(left, right); });
    shape.insert(shape.begin(), model_.hidden_size);
    Activation pixels = builder_.activation(checked_product(builder_.tokens(), inputs), builder_.workload().weights);
    pixels.needs_gradient = false;
    builder_.add({.outputs = {builder_.update(pixels).id}});
    const Weights weights =
        declare_weights(builder_, parts_.module("patch_embedding"), shape, tower_.patch_bias ? model_.hidden_size : 0);
    const Activation patches = matmul(builder_, pixels, weights, {builder_.tokens(), inputs, model_.hidden_size},
                                      ParallelMode::none, LinearKind::convolution);
    if (model_.has("class_token"))
      builder_.add({.parameters = {builder_.tensor(parts_.module("class_token"), "", {model_.hidden_size})}});
    if (tower_.position_shape.empty()) return patches;
    shape = tower_.position_shape;
    shape.push_back(model_.hidden_size);
    return sum(builder_, patches,
               embedding(builder_, builder_.tensor(parts_.module("patch_positions"), "", shape), builder_.tokens()));
  }

  Activation two_layers(const Activation& input, std::string_view first, std::string_view second, Count inputs) {
    const Count width = tower_.projects_early ? tower_.output_size : inputs;
    const Activation wide = parts_.linear(input, parts_.module(first), inputs, width, tower_.projector_bias);
    return parts_.linear(nonlinearity(builder_, wide, Nonlinearity::one_kernel), parts_.module(second), width,
                         tower_.output_size, tower_.projector_bias);
  }

  Activation project_tapped(const Activation& input) {
    return two_layers(parts_.norm_if_present(input, "tap_norm", joined_width()), "tap_up", "tap_output",
                      joined_width());
  }

  Activation adapt(Activation hidden) {
    const std::array roles{"adapter_up", "adapter_down", "projector_output"};
    for (std::size_t index = 0; index < roles.size(); ++index) {
      const auto [inputs, outputs] = tower_.stated_widths[index];
      const MatmulShape shape{builder_.tokens() / merged_patches(), inputs, outputs};
      if (index > 0) hidden = nonlinearity(builder_, hidden, Nonlinearity::one_kernel);
      const Module module = parts_.module(roles[index]);
      hidden = parts_.adapt(hidden, matmul(builder_, hidden, parts_.weights(module, inputs, outputs, false), shape),
                            module, inputs, outputs);
    }
    return hidden;
  }

  Activation project(Activation hidden) {
    if (!tower_.stated_widths.empty()) return adapt(hidden);
    if (tower_.pools) hidden = rearrange(builder_, hidden, hidden.elements / merged_patches());
    if (model_.has("projector_norm"))
      hidden = normalize(builder_, hidden, parts_.module("projector_norm"), model_.norm, model_.hidden_size);
    if (model_.has("projector_rms_norm"))
      hidden = normalize(builder_, hidden, parts_.module("projector_rms_norm"), Norm::rms, model_.hidden_size);
    Count width = joined_width();
    if (model_.has("projector_merge"))
      hidden = parts_.linear(hidden, parts_.module("projector_merge"), std::exchange(width, model_.hidden_size),
                             model_.hidden_size, false);
    if (model_.has("projector_up")) return two_layers(hidden, "projector_up", "projector_output", width);
    if (model_.has("projector_output"))
      return parts_.linear(hidden, parts_.module("projector_output"), width, tower_.output_size, false);
    const TensorId matrix = builder_.tensor(parts_.module("projector_matrix"), "", {width, tower_.output_size});
    return matmul(builder_, hidden, {matrix}, {hidden.elements / width, width, tower_.output_size});
  }

  GraphBuilder& builder_;
  const VisionTower& tower_;
  const Transformer& model_;
  TransformerParts parts_;
};

}  // namespace

std::vector<Activation> add_vision_tower(GraphBuilder& builder, const VisionTower& tower) {
  GraphBuilder own(workload_of_images(builder.workload(), tower), {});
  std::swap(own.graph(), builder.graph());
  std::vector<Activation> tokens = TowerBuilder(own, tower).build();
  std::swap(own.graph(), builder.graph());
  return tokens;
}

void add_idle_tower(GraphBuilder& builder, const VisionTower& tower) {
  Workload one_token = builder.workload();
  one_token.images_per_sample = 1;
  one_token.image_size = tower.patch_size * tower.merge_size;
  GraphBuilder scratch(one_token, {});
  add_vision_tower(scratch, tower);
  Operator holder{.has_backward = false};
  for (Tensor& tensor : scratch.graph().tensors) {
    tensor.is_frozen = true;
    holder.parameters.push_back(length(builder.graph().tensors));
    builder.graph().tensors.push_back(std::move(tensor));
  }
  builder.add(std::move(holder));
}

}  // namespace steptime::models
