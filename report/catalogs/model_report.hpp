#pragma once

#include <string>

#include "core/report.hpp"
#include "models/model.hpp"

namespace steptime::report {

/// Tensors that differ only in a layer's number share a row.
Report model_report(const models::Model& model, const models::FineTuning& fine_tuning);

}  // namespace steptime::report
