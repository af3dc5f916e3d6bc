// Reads a Hugging Face config through the file in presets/families/ that its `model_type` names.
#pragma once

#include "core/catalog.hpp"
#include "core/section.hpp"
#include "models/model.hpp"

namespace steptime {

/// A multimodal config is read as its `text_config`.
Architecture read_config(Section& config, const std::optional<Value>& treat_as = {});

}  // namespace steptime
