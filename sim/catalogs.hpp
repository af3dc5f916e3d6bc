#pragma once

#include "core/catalog.hpp"

namespace steptime::sim {

std::span<const PresetFile> sim_presets();

inline Catalog framework_catalog() { return {sim_presets(), "frameworks", "framework"}; }
inline Catalog software_catalog() { return {sim_presets(), "software", "software"}; }
inline Catalog optimizer_catalog() { return {sim_presets(), "optimizers", "optimizer"}; }
inline Catalog validation_catalog() { return {sim_presets(), "validation", "record"}; }
inline Catalog expert_catalog() { return {sim_presets(), "experts", "record"}; }
inline Catalog library_catalog() { return {sim_presets(), "libraries", "collective library"}; }

}  // namespace steptime::sim
