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
    *above = in_full(step, *above);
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

std::string key_of(std::string_view assignment) {
  return std::string(trimmed(assignment.substr(0, assignment.find('='))));
}

Json value_of(std::string_view assignment) {
  const std::string_view text = trimmed(assignment.substr(assignment.find('=') + 1));
  if (text.starts_with('{') || text.starts_with('[')) return parse_json(std::string(text), "--set");
  Json parsed = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return parsed.is_discarded() ? Json(text) : parsed;
}

}  // namespace steptime
