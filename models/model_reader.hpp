#pragma once

#include "core/catalog.hpp"
#include "core/section.hpp"
#include "models/keys.hpp"
#include "models/model.hpp"

namespace steptime::models {

/// Reads a scenario's `model`: a preset, the path of a config, a config, a parameter count or explicit layers.
Model read_model(Section& scenario);

}  // namespace steptime::models
