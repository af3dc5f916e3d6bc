#pragma once

#include "core/catalog.hpp"

namespace steptime {

std::span<const PresetFile> topology_presets();

inline Catalog gpu_catalog() { return {topology_presets(), "gpus", "GPU"}; }
inline Catalog generation_catalog() { return {topology_presets(), "generations", "GPU generation"}; }
inline Catalog system_catalog() { return {topology_presets(), "systems", "system"}; }
inline Catalog fabric_catalog() { return {topology_presets(), "fabrics", "fabric"}; }
inline Catalog transport_catalog() { return {topology_presets(), "transports", "transport"}; }

}  // namespace steptime
