#include "models/families/hub.hpp"

#include <algorithm>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include "core/catalog.hpp"
#include "core/text_file.hpp"
#include "models/families/family_config.hpp"

namespace steptime {
namespace {

std::filesystem::path cache_folder() {
  for (const auto& [variable, below] : {std::pair{"HF_HUB_CACHE", ""},
                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                        {"HF_HOME", "hub"},
                                        {"XDG_CACHE_HOME", "huggingface/hub"},
                                        {"HOME", ".cache/huggingface/hub"}}) {
    if (const char* folder = std::getenv(variable); folder != nullptr && *folder != 0)
      return std::filesystem::path(folder) / below;
  }
  return {};
}

}  // namespace

bool is_hub_id(std::string_view name) {
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_./").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  return std::ranges::count(name, '/') == 1 && std::ranges::all_of(name, is_allowed) &&
         std::isalnum(static_cast<unsigned char>(name.front())) != 0 && !name.ends_with('/') &&
         !name.ends_with(".json");
}

std::optional<std::string> preset_of_hub_id(std::string_view id) {
  for (const auto& [preset, ids] : Catalog(model_presets(), "hub", "list").load("ids").members()) {
    if (std::ranges::any_of(ids.elements(), [&](const Value& known) { return same_name(known.text(), id); }))
      return preset;
  }
  return std::nullopt;
}

std::optional<std::filesystem::path> cached_config(std::string_view id) {
  std::string name(id);
  const std::filesystem::path repository = cache_folder() / ("models--" + name.replace(name.find('/'), 1, "--"));
  std::vector<std::filesystem::path> snapshots;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(repository / "snapshots", error))
    snapshots.push_back(entry.path());
  std::ranges::sort(snapshots);
  if (std::filesystem::is_regular_file(repository / "refs/main", error))
    snapshots.insert(snapshots.begin(), repository / "snapshots" / trimmed(read_text_file(repository / "refs/main")));
  for (const std::filesystem::path& snapshot : snapshots) {
    if (std::filesystem::exists(snapshot / "config.json", error)) return snapshot / "config.json";
  }
  return std::nullopt;
}

}  // namespace steptime
