#pragma once

#include <string>

#include "core/report.hpp"
#include "models/model.hpp"

namespace steptime {

/// Tensors that differ only in a layer's number share a row.
Report model_report(const Model& model, const FineTuning& fine_tuning);

}  // namespace steptime
