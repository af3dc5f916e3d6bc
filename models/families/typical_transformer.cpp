#include "models/families/typical_transformer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace steptime::models {

Transformer typical_transformer(Transformer family, Count parameters) {
  constexpr double width_per_layer = 128;
  // A very small model has one layer, and is narrower than width_per_layer would make it.
  const double width = std::min(std::cbrt(real(parameters) * width_per_layer / 12), std::sqrt(real(parameters) / 16));
  const auto head_size =
      static_cast<Count>(std::bit_floor(static_cast<std::uint64_t>(std::clamp(width / 4, 2.0, 128.0))));
  const Count heads = std::max<Count>(1, round_to_count(width / real(head_size)));
  const Count hidden = heads * head_size;
  // The two embeddings take at most a quarter of the parameters.
  const Count vocabulary = std::min(family.vocabulary, parameters / (8 * hidden));

  const Count in_layers = parameters - 2 * vocabulary * hidden - hidden;
  const Count layers = std::max<Count>(1, round_to_count(real(in_layers) / real(12 * hidden * hidden)));
  const Count besides_feed_forward = 4 * hidden * hidden + 2 * hidden;
  const Count widest = (in_layers / layers - besides_feed_forward) / (3 * hidden);
  const Count intermediate = widest - widest % (head_size / 2);

  Layer layer = family.layers.front();
  AttentionShape& attention = std::get<SelfAttention>(layer.mixer.value()).shape;
  attention.heads = attention.key_value_heads = heads;
  attention.head_size = head_size;
  std::get<DenseMlp>(layer.feed_forward.value()).width = intermediate;
  family.layers.assign(layers, layer);
  family.hidden_size = hidden;
  family.vocabulary = vocabulary;
  family.spare_parameters = in_layers - layers * (besides_feed_forward + 3 * hidden * intermediate);
  return family;
}

}  // namespace steptime::models
