// Reads a Hugging Face config through the file in presets/families/ that its `model_type` names.
//
// A family's `settings` give each field of the architecture either a fixed value or {"key", "default"}: where the
// config holds it, and what Transformers assumes otherwise. `like` names a family to inherit from.
#pragma once

#include "core/catalog.hpp"
#include "core/section.hpp"
#include "models/model.hpp"

namespace steptime {

std::span<const PresetFile> model_presets();

/// A multimodal config is read as its `text_config`.
Architecture read_config(Section& config);

}  // namespace steptime
