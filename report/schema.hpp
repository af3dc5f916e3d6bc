#pragma once

#include "core/catalog.hpp"

namespace steptime {

std::span<const PresetFile> report_files();

/// The JSON Schema of scenarios. The names of presets and algorithms are filled in, so that a new one edits no list.
Json scenario_schema();

}  // namespace steptime
