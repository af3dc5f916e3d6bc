#include "core/section.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace steptime::inline core {
namespace {

Json to_json(const Section::Default& value) {
  return std::visit([](const auto& plain) { return Json(plain); }, value);
}

/// Writes {"preset": name} as the name alone.
void shorten_presets(Json& json) {
  if (!json.is_object()) return;
  for (Json& member : json) shorten_presets(member);
  if (json.size() == 1 && json.contains("preset")) json = Json(json.front());
}

}  // namespace

struct Section::Record {
  Json resolved = Json::object();
  std::vector<Diagnostic> warnings;
};

Section::Section(const std::vector<Value>& layers) : place_(layers.back()), record_(std::make_shared<Record>()) {
  for (const Value& layer : layers) inherit(layer);
}

Section::Section(const Settings& settings) : Section(std::vector{settings.root()}) {
  keys_ = &settings.keys();
  files_ = &settings.files();
}

Section Section::section(const KeyGroup& keys) {
  if (std::holds_alternative<Required>(keys.otherwise()) && !peek(keys)) get(keys);
  Section child = section(keys.name(), keys.shorthand());
  child.keys_ = &keys;
  child.check_keys();
  return child;
}

Section Section::entry(const KeyGroup& keys, const Value& object) const {
  Section child(std::vector{object});
  child.keys_ = &keys;
  child.files_ = files_;
  child.check_keys();
  return child;
}

void Section::check_keys() const {
  if (keys_ != nullptr && keys_->form() != KeyGroup::Form::open_object) allow_only(keys_->names());
}

Value Section::get(const KeyBase& key) {
  const KeyDefault& otherwise = key.otherwise();
  if (const auto* flag = std::get_if<bool>(&otherwise)) return get(key, *flag);
  if (const auto* integer = std::get_if<int>(&otherwise)) return get(key, Count{*integer});
  if (const auto* number = std::get_if<double>(&otherwise)) return get(key, *number);
  if (const auto* text = std::get_if<const char*>(&otherwise)) return get(key, std::string(*text));
  const auto* required = std::get_if<Required>(&otherwise);
  return require(key, required != nullptr ? required->example : "");
}

Section Section::section(std::string_view key, std::string_view shorthand) {
  asked_.emplace(key);
  Section child = *this;
  child.layers_.clear();
  child.asked_.clear();
  child.keys_ = nullptr;
  child.shorthand_ = shorthand;
  child.path_.emplace_back(key);
  child.place_ = place_.stand_in(key, Json::object());
  for (const Value& layer : layers_) {
    const std::optional<Value> value = layer.is_object() ? layer.member(key) : std::nullopt;
    if (!value || value->is_null()) continue;
    if (!value->origin().built_in) child.place_ = *value;
    if (value->is_text() && !shorthand.empty()) {
      child.layers_.push_back(*value);
      break;
    }
    if (!value->is_object() && !shorthand.empty()) value->fail_expecting("a name, or an object in braces");
    child.inherit(*value);
  }
  return child;
}

void Section::inherit(const Value& object) {
  if (!object.is_object()) object.fail_expecting("an object in braces");
  // A file that a section names is where its missing keys would go.
  if (!object.origin().built_in && object.path().empty()) place_ = object;
  layers_.push_back(object);
  if (!object.origin().built_in) check_keys();
}

std::string Section::inherit_preset(const Catalog& catalog, const Value& name, std::string_view key) {
  const std::string spelling = catalog.name_of(name);
  inherit(catalog.load(spelling));
  return resolve(key, spelling).text();
}

void Section::allow_only(const Names& keys) const {
  for (const auto& [key, value] : stated_members()) {
    if (std::ranges::find(keys, key) == keys.end()) value.fail(unknown_name("key", key, keys));
  }
}

std::optional<Value> Section::peek(std::string_view key) const {
  for (const Value& layer : layers_) {
    if (!layer.is_object()) {
      if (key == shorthand_) return layer;
    } else if (std::optional<Value> value = layer.member(key); value && (keeps_nulls_ || !value->is_null())) {
      return value;
    }
  }
  return std::nullopt;
}

bool Section::stated(std::string_view key) const {
  const std::optional<Value> value = peek(key);
  return value && !value->origin().built_in;
}

std::optional<Value> Section::find(std::string_view key) {
  asked_.emplace(key);
  std::optional<Value> value = peek(key);
  if (value && (records_presets_ || !value->origin().built_in)) record(key, *value);
  return value;
}

std::optional<Value> Section::take(std::string_view key) {
  asked_.emplace(key);
  return peek(key);
}

Value Section::get(std::string_view key, const Default& otherwise) {
  if (std::optional<Value> value = find(key)) return *value;
  return records_presets_ ? resolve(key, otherwise) : place_.stand_in(key, to_json(otherwise));
}

Value Section::require(std::string_view key, std::string_view example) {
  if (std::optional<Value> value = find(key)) return *value;
  place_.stand_in(key, Json())
      .fail(example.empty() ? "is missing" : fmt::format(R"(is missing; add "{}": {}, for example)", key, example));
}

Value Section::resolve(std::string_view key, const Default& value) {
  asked_.emplace(key);
  return record(key, place_.stand_in(key, to_json(value)));
}

std::vector<std::pair<std::string, Value>> Section::unread() const {
  auto members = stated_members();
  std::erase_if(members, [&](const auto& member) {
    return asked_.contains(member.first) || (member.second.is_null() && !keeps_nulls_);
  });
  return members;
}

Json Section::merged() const {
  Json all = Json::object();
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
    if (layer->is_object()) all.update(layer->json(), true);
  }
  return all;
}

void Section::warn_of_unread(std::string_view reason) {
  for (const auto& [key, value] : unread()) warn(value.warning(fmt::format("has no effect {}", reason)));
}

void Section::warn_of_idle(std::string_view key, std::string_view reason) {
  if (const std::optional<Value> value = take(key)) warn(value->warning(fmt::format("has no effect {}", reason)));
}

void Section::warn(Diagnostic warning) { record_->warnings.push_back(std::move(warning)); }

void Section::fail(std::string_view message) const { place_.fail(message); }

Json Section::resolved() const {
  Json json = record_->resolved;
  shorten_presets(json);
  return json;
}

const std::vector<Diagnostic>& Section::warnings() const { return record_->warnings; }

std::vector<std::pair<std::string, Value>> Section::stated_members() const {
  std::vector<std::pair<std::string, Value>> members;
  for (const Value& layer : layers_) {
    if (layer.origin().built_in || !layer.is_object()) continue;
    for (auto& member : layer.members()) members.push_back(std::move(member));
  }
  return members;
}

Value Section::record(std::string_view key, Value value) {
  Json* object = &record_->resolved;
  for (const std::string& step : path_) object = &(*object)[step];
  (*object)[std::string(key)] = value.json();
  return value;
}

}  // namespace steptime::inline core
