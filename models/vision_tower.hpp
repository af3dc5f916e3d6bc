// The part of a vision-language model that turns images into tokens.
//
// An image of side s is (s / p)^2 patches of side p. A transformer encodes each image's patches, and a projector joins
// or averages each m x m of them into one token of the language model's width. Those tokens take the place of some of
// the sequence's own. No parallelism splits the tower: every rank of the first pipeline stage runs all of it.
#pragma once

#include "models/transformer.hpp"

namespace steptime::models {

struct VisionTower {
  /// The layers and the norms, and the names of all the tower's modules.
  Transformer encoder;
  Count patch_size = 1;
  /// The shape of the patch embedding's weight, after its first dimension.
  std::vector<Count> patch_shape;
  bool patch_bias = false;
  /// The shape of the table of positions, before its last dimension. It is empty if there is none.
  std::vector<Count> position_shape;
  /// The side to which every image is resized, if there is only one.
  std::optional<Count> image_size;
  /// This is m above.
  Count merge_size = 1;
  /// Patches are averaged, and not joined side by side.
  bool pools = false;
  bool projector_bias = false;
  /// The projector's hidden layer is as wide as the language model, and not as the joined patches.
  bool projects_early = false;
  Count output_size = 1;
  /// The inputs and outputs of each linear layer of an adapter and of the projector after it, where a config states
  /// them.
  std::vector<std::pair<Count, Count>> stated_widths;
  /// The layers whose results go through projectors of their own, as in Qwen3-VL's DeepStack.
  std::vector<Count> tapped_layers;
  /// The projector is registered after the language model.
  bool registers_projector_last = false;

  Count tokens_of_image(Count side) const {
    const Count across = side / (patch_size * merge_size);
    return across * across;
  }
};

/// Adds blocks for the tower, and returns the images' tokens, of which there is more than one set if layers are tapped.
std::vector<Activation> add_vision_tower(GraphBuilder& builder, const VisionTower& tower);
/// Declares the tensors of a tower that no image reaches, in the open block. They get no gradients.
void add_idle_tower(GraphBuilder& builder, const VisionTower& tower);

}  // namespace steptime::models
