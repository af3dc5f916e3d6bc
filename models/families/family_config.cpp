#include "models/families/family_config.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "models/families/hugging_face.hpp"

namespace steptime::models {
namespace {

/// Returns whether the config has all the `wanted` values. A missing key counts as null.
bool has_values(Section& config, const Value& wanted) {
  bool has_all = true;
  for (const auto& [key, value] : wanted.members()) {
    const std::optional<Value> found = config.find(key);
    if (found && !found->is_null() && value.is_boolean()) found->boolean();
    has_all = has_all && (found ? found->json() == value.json() : value.is_null());
  }
  return has_all;
}

Section load_family(Section& config, std::string_view name) {
  std::vector<Value> layers;
  for (const Value& family : family_catalog().load_lineage(name)) {
    const std::optional<Value> variants = family.member("variants");
    for (const Value& variant : variants ? variants->elements() : std::vector<Value>()) {
      const auto applies = [&](const Value& wanted) { return has_values(config, wanted); };
      if (std::ranges::count_if(variant.member("when").value().elements(), applies) > 0) layers.push_back(variant);
    }
    layers.push_back(family);
  }
  return Section(layers);
}

}  // namespace

Catalog family_catalog() { return {model_presets(), "families", "model family"}; }

FamilyConfig::FamilyConfig(Section& config, std::string_view family_name, Section* outer)
    : config_(config),
      outer_(outer),
      family_(load_family(config, family_name)),
      settings_(family_.section("settings")) {}

std::optional<Value> FamilyConfig::find(std::string_view setting) {
  std::optional<Value> value = settings_.peek(setting);
  if (value && value->is_object()) value = look_up(*value);
  return value && !value->is_null() ? value : std::nullopt;
}

Value FamilyConfig::get(std::string_view setting) {
  const Value rule = settings_.require(setting);
  return rule.is_object() ? look_up(rule).value() : rule;
}

Count FamilyConfig::size_or(std::string_view setting, Count otherwise) {
  const std::optional<Value> value = find(setting);
  return value ? value->integer(1, max_dimension) : otherwise;
}

Count FamilyConfig::count_or(std::string_view setting, Count otherwise) {
  const std::optional<Value> value = find(setting);
  return value ? value->integer(0, max_dimension) : otherwise;
}

bool FamilyConfig::flag(std::string_view setting) {
  const std::optional<Value> value = find(setting);
  return value && value->boolean();
}

bool FamilyConfig::has_dropout(std::string_view setting) {
  const std::optional<Value> value = find(setting);
  return value && value->number(0, 1) > 0;
}

Value FamilyConfig::head() {
  const auto heads = family("heads").members();
  const std::optional<Value> classes = config_.find("architectures");
  if (!classes || classes->is_null() || classes->elements().empty()) return heads.front().second;
  const Value name = classes->elements().front();
  Names endings;
  for (const auto& [ending, entry] : heads) {
    if (name.text().ends_with(ending)) return entry;
    endings.push_back(ending);
  }
  name.fail(fmt::format(R"(unknown head "{}". Expected a class that ends in one of: {})", name.text(),
                        fmt::join(endings, ", ")));
}

Count FamilyConfig::labels() {
  const std::optional<Value> names = config_.peek("id2label");
  const Count named = names && names->is_object() ? static_cast<Count>(names->json().size()) : 2;
  return config_.get("num_labels", named).integer(1, max_dimension);
}

ModuleNames FamilyConfig::modules() {
  ModuleNames names;
  for (const auto& [role, pattern] : family("modules").members()) names.emplace_back(role, pattern.text());
  if (const std::optional<Value> absent = family_.peek("without")) {
    for (const Value& role : absent->elements())
      std::erase_if(names, [&](const auto& entry) { return entry.first == role.text(); });
  }
  return names;
}

std::optional<Value> FamilyConfig::look_up(const Value& rule) {
  const std::string key = rule.member("key").value().text();
  if (rule.member("outer") && outer_ != nullptr) {
    const std::optional<Value> value = outer_->find(key);
    return value ? value : rule.member("default");
  }
  const std::optional<Value> alias = rule.member("alias");
  if (alias && config_.peek(alias->text()) && (config_.stated(alias->text()) || !config_.stated(key))) {
    config_.find(key);
    return config_.find(alias->text());
  }
  if (std::optional<Value> value = config_.find(key)) return value;
  return rule.member("default");
}

}  // namespace steptime::models
