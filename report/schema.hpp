#pragma once

#include <string_view>

#include "core/catalog.hpp"

namespace steptime {

std::span<const PresetFile> report_files();

/// The JSON Schema of scenarios.
inline std::string_view scenario_schema() { return Catalog(report_files(), "schema", "schema").text("scenario"); }

}  // namespace steptime
