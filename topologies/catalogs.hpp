#pragma once

#include "core/catalog.hpp"

namespace steptime::topologies {

std::span<const PresetFile> topology_presets();

inline Catalog gpu_catalog() { return {topology_presets(), "gpus", "GPU"}; }
inline Catalog generation_catalog() { return {topology_presets(), "generations", "GPU generation"}; }
inline Catalog system_catalog() { return {topology_presets(), "systems", "system"}; }
inline Catalog fabric_catalog() { return {topology_presets(), "fabrics", "fabric"}; }
inline Catalog transport_catalog() { return {topology_presets(), "transports", "transport"}; }

/// Returns the GPU preset for a CUDA device name: "NVIDIA H100 80GB HBM3" is h100-sxm. All of the name but the brand
/// must match, since one more word can mean a slice of a GPU, or a different model.
std::optional<std::string> gpu_preset_of(std::string_view device_name);

}  // namespace steptime::topologies
