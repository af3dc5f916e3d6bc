// Reads a Hugging Face config through the file in presets/families/ that its `model_type` names.
#pragma once

#include "core/catalog.hpp"
#include "core/section.hpp"
#include "models/model.hpp"

namespace steptime::models {

/// A multimodal config that has no family of its own is read as its `text_config`.
/// Adds to `not_modelled` what the config has and the result lacks.
Architecture read_config(Section& config, const std::optional<Value>& treat_as, std::vector<std::string>& not_modelled);

}  // namespace steptime::models
