// A shape for a model of which only the size is known.
//
// A decoder of L layers and width h has about 12 L h^2 parameters: 4 h^2 per layer in attention, and 8 h^2 in a
// feed-forward network of width 4h. The Llama presets keep h / L near 128. That fixes h, then L. The feed-forward width
// takes up the rest, and one spare tensor what is left after rounding.
#pragma once

#include "models/transformer.hpp"

namespace steptime::models {

/// Resizes `family` to exactly `parameters` parameters. It must have a gated MLP and untied embeddings.
Transformer typical_transformer(Transformer family, Count parameters);

}  // namespace steptime::models
