#include "sim/scenario/overrides.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "core/section.hpp"

namespace steptime {
namespace {

constexpr std::size_t longest_path = 16;

[[noreturn]] void refuse(std::string_view assignment, std::string_view reason) {
  throw InputError(fmt::format("--set {}: {}", assignment, reason));
}

std::vector<std::string> steps_of(std::string path) {
  std::erase(path, ']');
  std::vector<std::string> steps(1);
  for (const char letter : path) {
    if (letter == '.' || letter == '[') {
      steps.emplace_back();
    } else {
      steps.back() += letter;
    }
  }
  return steps;
}

Json* member_of(Json* object, const std::string& key) {
  return object != nullptr && object->is_object() && object->contains(key) ? &(*object)[key] : nullptr;
}

std::size_t index_in(const Json& list, const std::string& step, std::string_view assignment) {
  const std::size_t index = number_in<std::size_t>(step).value_or(list.size());
  if (index >= list.size()) {
    refuse(assignment, fmt::format(R"(expected an index into a list of {}, from 0; found "{}")", list.size(), step));
  }
  return index;
}

/// The object that a bare name under `key` stands for.
Json spelt_out(std::string_view key, const Json& name) {
  return {{key == "fabric" ? "kind" : key == "precision" ? "compute" : "preset", name}};
}

void lay_over(const Json& above, Json& below, bool keeps_nulls) {
  for (auto entry = above.begin(); entry != above.end(); ++entry) {
    if (entry->is_null() && !keeps_nulls) continue;
    Json& member = below[entry.key()];
    if (!entry->is_object()) {
      member = *entry;
      continue;
    }
    if (!member.is_object()) member = member.is_string() ? spelt_out(entry.key(), member) : Json::object();
    lay_over(*entry, member, entry.key() == "model");
  }
}

Json with_paths_from(const std::optional<std::filesystem::path>& folder, const Value& layer) {
  Json json = layer.json();
  for (const char* path : {"$schema", "model", "model.config", "model.preset", "cluster", "cluster.preset",
                           "calibration", "parallel.deepspeed_config"}) {
    const Json::json_pointer pointer(pointer_to(path));
    if (!json.contains(pointer) || !json[pointer].is_string()) continue;
    const std::filesystem::path file = layer.origin().folder / json[pointer].get<std::string>();
    std::error_code error;
    if (!std::filesystem::exists(file, error) ||
        (folder && std::filesystem::path(json[pointer].get<std::string>()).is_absolute()))
      continue;
    const std::filesystem::path whole = std::filesystem::absolute(file);
    json[pointer] =
        (folder ? std::filesystem::proximate(whole, std::filesystem::absolute(*folder / "."), error) : whole).string();
  }
  return json;
}

void assign(std::string_view assignment, Json& overlay, Json& scenario) {
  const std::size_t equals = assignment.find('=');
  const std::vector<std::string> steps = steps_of(key_of(assignment));
  if (equals == std::string_view::npos || steps.size() > longest_path || std::ranges::find(steps, "") != steps.end()) {
    refuse(assignment, "expected path=value, such as cluster.nodes=4");
  }
  Json* above = &overlay;
  Json* below = &scenario;
  for (std::size_t depth = 0; depth + 1 < steps.size(); ++depth) {
    const std::string& step = steps[depth];
    above = above->is_array() ? &(*above)[index_in(*above, step, assignment)] : &(*above)[step];
    below = member_of(below, step);
    // Layers merge only objects, so a list is taken over whole.
    if (above->is_null()) *above = below != nullptr && below->is_array() ? *below : Json::object();
    if (above->is_structured()) continue;
    if (!above->is_string()) refuse(assignment, fmt::format("an earlier --set made {} a plain value", step));
    *above = spelt_out(step, *above);
  }

  const std::string& key = steps.back();
  const Json value = value_of(assignment);
  if (member_of(below, key) != nullptr) below->erase(key);
  if (!above->is_array()) {
    (*above)[key] = value;
  } else if (value.is_null()) {
    above->erase(index_in(*above, key, assignment));
  } else {
    (*above)[index_in(*above, key, assignment)] = value;
  }
}

}  // namespace

std::vector<Value> with_overrides(const Value& scenario, const std::vector<std::string>& assignments) {
  if (assignments.empty()) return {scenario};
  Json overlay = Json::object();
  Json remainder = scenario.json();
  for (const std::string& assignment : assignments) assign(assignment, overlay, remainder);
  return {Value(std::move(overlay), {"--set"}), Value(std::move(remainder), scenario.origin())};
}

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

std::string key_of(std::string_view assignment) {
  return std::string(trimmed(assignment.substr(0, assignment.find('='))));
}

Json value_of(std::string_view assignment) {
  const std::string_view text = trimmed(assignment.substr(assignment.find('=') + 1));
  if (text.starts_with('{') || text.starts_with('[')) return parse_json(std::string(text), "--set");
  Json parsed = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return parsed.is_discarded() ? Json(text) : parsed;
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

}  // namespace steptime
