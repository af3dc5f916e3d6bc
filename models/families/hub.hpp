// Models by their Hugging Face ids, such as "Qwen/Qwen3-8B". Nothing is downloaded.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/files.hpp"

namespace steptime::models {

bool is_hub_id(std::string_view name);
/// Returns the preset that has the same tensors as the model with this id, if there is one.
std::optional<std::string> preset_of_hub_id(std::string_view id);
/// Returns the id of a model that has a preset's tensors, if one is known.
std::optional<std::string> hub_id_of_preset(std::string_view preset);
/// Returns the path of the model's config.json, if it is in the cache that Hugging Face's own libraries would use.
std::optional<std::filesystem::path> cached_config(std::string_view id, const Files& files);

}  // namespace steptime::models
