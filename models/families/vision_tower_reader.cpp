#include "models/families/vision_tower_reader.hpp"

#include <cmath>

namespace steptime::models {
namespace {

constexpr Count max_patch_setting = 1000;

std::vector<Count> read_patch_shape(FamilyConfig& source, Count side) {
  const Count channels = source.size("input_channels", max_patch_setting);
  if (source.flag("flat_patches")) return {channels * side * side};
  if (source.find("patch_frames")) return {channels, source.size("patch_frames", max_patch_setting), side, side};
  return {channels, side, side};
}

}  // namespace

VisionTower read_vision_tower(FamilyConfig& source, Count language_width) {
  VisionTower tower;
  Transformer& encoder = tower.encoder;
  encoder.hidden_size = source.size("hidden_size");
  encoder.layers = read_layers(source, encoder.hidden_size);
  encoder.norm = source.get("norm").choice(norms);
  encoder.modules = source.modules();

  tower.patch_size = source.size("patch_size", max_patch_setting);
  tower.patch_shape = read_patch_shape(source, tower.patch_size);
  tower.patch_bias = source.flag("patch_bias");
  if (const std::optional<Value> side = source.find("image_size")) {
    // Every image has this size, and may be pooled into a fixed count of tokens.
    tower.image_size = side->integer(tower.patch_size, 100'000);
    const Count across = *tower.image_size / tower.patch_size;
    tower.position_shape = {across * across + (encoder.has("class_token") ? 1 : 0)};
    if (source.find("image_tokens"))
      tower.merge_size = std::max<Count>(1, across / round_to_count(std::sqrt(real(source.size("image_tokens")))));
  }
  if (source.find("merge_size")) tower.merge_size = source.size("merge_size", max_patch_setting);
  if (const Count positions = source.size_or("positions", 0); positions > 0)
    tower.position_shape =
        source.flag("positions_per_axis") ? std::vector<Count>{2, positions} : std::vector{positions};
  // A config gives the side of a square window in pixels.
  const Count window = std::max<Count>(1, source.size_or("window", 1) / tower.patch_size);
  for (Layer& layer : encoder.layers) {
    AttentionShape& shape = std::get<SelfAttention>(layer.mixer.value()).shape;
    if (shape.window > 0) shape.window = window * window;
  }

  tower.pools = source.flag("pools");
  tower.projector_bias = source.flag("projector_bias");
  tower.projects_early = source.flag("projects_early");
  tower.output_size = source.size_or("output_size", language_width);
  if (encoder.has("adapter_up")) {
    const Count adapted = source.size("adapter_output_size");
    tower.stated_widths = {{source.size("intermediate_size"), source.size("adapter_size")},
                           {adapted, adapted},
                           {source.size("projector_input_size"), language_width}};
  }
  tower.registers_projector_last = source.flag("registers_projector_last");
  const std::optional<Value> tapped = source.find("tapped_layers");
  for (const Value& layer : tapped ? tapped->elements() : std::vector<Value>())
    tower.tapped_layers.push_back(layer.integer(0, std::ssize(encoder.layers) - 1));
  return tower;
}

}  // namespace steptime::models
