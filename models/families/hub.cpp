#include "models/families/hub.hpp"

#include <algorithm>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include "core/catalog.hpp"
#include "core/text_file.hpp"
#include "models/families/family_config.hpp"

namespace steptime::models {
namespace {

std::filesystem::path cache_folder(const Files& files) {
  for (const auto& [variable, below] : {std::pair{"HF_HUB_CACHE", ""},
                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                        {"HF_HOME", "hub"},
                                        {"XDG_CACHE_HOME", "huggingface/hub"},
                                        {"HOME", ".cache/huggingface/hub"}}) {
    if (const std::string folder = files.variable(variable); !folder.empty())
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

std::optional<std::string> hub_id_of_preset(std::string_view preset) {
  const std::optional<Value> ids = Catalog(model_presets(), "hub", "list").load("ids").member(preset);
  return ids ? std::optional(ids->elements().front().text()) : std::nullopt;
}

std::optional<std::filesystem::path> cached_config(std::string_view id, const Files& files) {
  std::string name(id);
  const std::filesystem::path repository = cache_folder(files) / ("models--" + name.replace(name.find('/'), 1, "--"));
  std::vector<std::filesystem::path> snapshots = files.list(repository / "snapshots");
  if (files.kind_of(repository / "refs/main") == Files::Kind::file)
    snapshots.insert(snapshots.begin(), repository / "snapshots" / trimmed(files.read(repository / "refs/main")));
  for (const std::filesystem::path& snapshot : snapshots) {
    if (files.exists(snapshot / "config.json")) return snapshot / "config.json";
  }
  return std::nullopt;
}

}  // namespace steptime::models
