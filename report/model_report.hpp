#pragma once

#include <string>

#include "core/json.hpp"
#include "models/model.hpp"

namespace steptime {

/// Tensors that differ only in a layer's number share a row.
std::string model_text(const Model& model, const Tuning& tuning);
Json model_json(const Model& model, const Tuning& tuning);

}  // namespace steptime
