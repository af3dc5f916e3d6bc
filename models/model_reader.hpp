#pragma once

#include "core/catalog.hpp"
#include "core/section.hpp"
#include "models/keys.hpp"
#include "models/model.hpp"

namespace steptime::models {

/// Reads a scenario's `model`: a preset, the path of a config, a config, a parameter count or explicit layers.
Model read_model(Section& scenario);

/// Returns the model as a Hugging Face config, with its preset or file and its overrides merged. Returns nothing for
/// a model of another form.
std::optional<Json> read_whole_config(Section& scenario);

}  // namespace steptime::models
