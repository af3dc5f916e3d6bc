#include "sim/scenario/layers.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/section.hpp"

namespace steptime {
namespace {

void lay_over(const Json& above, Json& below, bool keeps_nulls) {
  for (auto entry = above.begin(); entry != above.end(); ++entry) {
    if (entry->is_null() && !keeps_nulls) continue;
    Json& member = below[entry.key()];
    if (!entry->is_object()) {
      member = *entry;
      continue;
    }
    if (!member.is_object()) member = member.is_string() ? in_full(entry.key(), member) : Json::object();
    lay_over(*entry, member, entry.key() == "model");
  }
}

/// Those of the layer's values that name a file or a folder which exists, under their paths.
std::vector<std::pair<std::string_view, Value>> file_references(const Value& layer) {
  std::vector<std::pair<std::string_view, Value>> references;
  for (const char* path : {"$schema", "model", "model.config", "model.preset", "cluster", "cluster.preset",
                           "calibration", "parallel.deepspeed_config"}) {
    const std::optional<Value> value = stated_in({layer}, path);
    std::error_code error;
    if (value && value->is_text() && std::filesystem::exists(value->file_path(), error))
      references.emplace_back(path, *value);
  }
  return references;
}

Json with_paths_from(const std::optional<std::filesystem::path>& folder, const Value& layer) {
  Json json = layer.json();
  for (const auto& [path, reference] : file_references(layer)) {
    if (folder && std::filesystem::path(reference.text()).is_absolute()) continue;
    const std::filesystem::path whole = std::filesystem::absolute(reference.file_path());
    std::error_code error;
    json[Json::json_pointer(pointer_to(path))] =
        (folder ? std::filesystem::proximate(whole, std::filesystem::absolute(*folder / "."), error) : whole).string();
  }
  return json;
}

}  // namespace

Value without_calibration(const Value& scenario) {
  Json json = scenario.json();
  if (json.is_object()) json.erase("calibration");
  return {std::move(json), scenario.origin()};
}

Json flatten(const std::vector<Value>& layers, const std::optional<std::filesystem::path>& folder) {
  Json json = Json::object();
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer)
    lay_over(with_paths_from(folder, *layer), json, false);
  return json;
}

Json leaves_of(const Json& scenario) {
  Json leaves = Json::object();
  for (auto entry = scenario.begin(); entry != scenario.end(); ++entry) {
    if (!entry->is_object()) {
      leaves[entry.key()] = *entry;
      continue;
    }
    const Json inner = leaves_of(*entry);
    for (auto leaf = inner.begin(); leaf != inner.end(); ++leaf)
      leaves[leaf.key() == "preset" ? entry.key() : entry.key() + '.' + leaf.key()] = *leaf;
  }
  return leaves;
}

std::string pointer_to(std::string_view path) {
  std::string pointer = fmt::format("/{}", path);
  std::ranges::replace(pointer, '.', '/');
  return pointer;
}

std::optional<Value> stated_in(const std::vector<Value>& layers, std::string_view path) {
  for (const Value& layer : layers) {
    std::optional<Value> value = layer;
    for (std::string_view rest = path; value && !rest.empty();) {
      const std::string_view key = rest.substr(0, rest.find('.'));
      value = value->is_object() ? value->member(key) : std::nullopt;
      rest.remove_prefix(std::min(rest.size(), key.size() + 1));
    }
    if (value && !value->is_null()) return value;
  }
  return std::nullopt;
}

bool names_gpu(const std::vector<Value>& layers) {
  const Section cluster = Section(layers).section("cluster", "preset");
  return cluster.peek("gpu") || cluster.peek("preset");
}

std::vector<std::string> files_named_in(const std::vector<Value>& layers) {
  std::vector<std::string> files;
  for (const Value& layer : layers) {
    for (const auto& [path, reference] : file_references(layer)) {
      const std::filesystem::path file = reference.file_path();
      std::error_code error;
      files.push_back((std::filesystem::is_directory(file, error) ? file / "config.json" : file).string());
    }
  }
  return files;
}

}  // namespace steptime
