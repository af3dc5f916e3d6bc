#include "frameworks/translation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/scenario/scenario.hpp"

namespace steptime::frameworks {
namespace {

/// An entry of a list may begin or end with *, which stands for any text.
bool is_listed(std::string_view path, const std::vector<Value>& presets, const char* list) {
  const auto matches = [&](const Json& entry) {
    const std::string_view name = entry.get_ref<const std::string&>();
    if (name.starts_with('*')) return path.ends_with(name.substr(1));
    return name.ends_with('*') ? path.starts_with(name.substr(0, name.size() - 1)) : path == name;
  };
  return std::ranges::any_of(presets, [&](const Value& preset) {
    return preset.json().contains(list) && std::ranges::any_of(preset.json()[list], matches);
  });
}

}  // namespace

bool is_turned_on(const Value& value) {
  if (value.json().empty() || value.json() == 0) return false;
  if (const std::optional<Value> enabled = value.is_object() ? value.member("enabled") : std::nullopt)
    return is_turned_on(*enabled);
  const Names off{"", "false", "no", "none"};
  return value.json().is_structured() ||
         std::ranges::none_of(off, [&](std::string_view word) { return same_name(word, value.spelling()); });
}

bool mentions(const std::optional<Value>& value, std::string_view part) {
  return value && value->spelling().find(part) != std::string::npos;
}

std::vector<Value> listed(const std::optional<Value>& list) {
  return !list ? std::vector<Value>() : list->is_list() ? list->elements() : std::vector{*list};
}

void Translation::set(std::string_view path, const Json& value) {
  scenario[Json::json_pointer(pointer_to(path))] = value;
}

Json Translation::get(std::string_view path) const {
  const Json::json_pointer pointer(pointer_to(path));
  return scenario.contains(pointer) ? scenario[pointer] : Json();
}

ForeignKeys::ForeignKeys(std::optional<Value> object, Translation& translation, std::string prefix)
    : object_(std::move(object)), translation_(translation), prefix_(std::move(prefix)) {
  if (object_ && !object_->is_object()) object_->fail_expecting("keys and their values");
}

std::optional<Value> ForeignKeys::written(std::string_view key) const {
  if (!object_) return std::nullopt;
  if (key.starts_with(prefix_)) key.remove_prefix(prefix_.size());
  const std::optional<Value> prefixed = object_->member(prefix_ + std::string(key));
  return prefixed ? prefixed : object_->member(key);
}

std::optional<Value> ForeignKeys::find(std::string_view key) {
  if (key.starts_with(prefix_)) key.remove_prefix(prefix_.size());
  asked_.insert({std::string(key), prefix_ + std::string(key)});
  const std::optional<Value> value = written(key);
  return value && !value->is_null() && !is_auto(key) ? value : std::nullopt;
}

std::optional<Value> ForeignKeys::find_any(const Names& keys) {
  std::optional<Value> first;
  for (const std::string_view key : keys) {
    if (std::optional<Value> value = find(key); !first) first = std::move(value);
  }
  return first;
}

Count ForeignKeys::count(std::string_view key, Count otherwise, Count min) {
  const std::optional<Value> value = find(key);
  return value ? value->count(min, std::numeric_limits<int>::max()) : otherwise;
}

std::string ForeignKeys::word(std::string_view key, std::string_view otherwise) {
  const std::optional<Value> value = find(key);
  return value ? value->spelling() : std::string(otherwise);
}

bool ForeignKeys::is_auto(std::string_view key) const {
  const std::optional<Value> value = written(key);
  return value && value->is_text() && value->text() == "auto";
}

ForeignKeys& ForeignKeys::inside(std::string_view key, std::string prefix) {
  ForeignKeys& inner = inner_.emplace_back(find(key), translation_, std::move(prefix));
  inner.key_ = key;
  return inner;
}

bool ForeignKeys::is_on(std::string_view key) {
  const std::optional<Value> value = find(key);
  return value && is_turned_on(*value);
}

bool ForeignKeys::is_any_on(const Names& keys) {
  return std::ranges::count_if(keys, [&](std::string_view key) { return is_on(key); }) > 0;
}

void ForeignKeys::copy_count(std::string_view key, std::string_view path, Count min) {
  const std::optional<Value> value = find(key);
  if (!value || (value->is_number() && value->json() == -1)) return;
  if (const Count count = value->count(0, Count{1} << 49); count >= min) translation_.set(path, count);
}

void ForeignKeys::copy_flag(std::string_view key, std::string_view path) {
  if (const std::optional<Value> value = find(key)) translation_.set(path, value->boolean());
}

void ForeignKeys::mark_harmless(const Names& keys) {
  for (const std::string_view key : keys) find(key);
}

void ForeignKeys::mark_not_modelled(const Value& value, std::string_view what) {
  translation_.not_modelled.push_back(value.message(what));
}

void ForeignKeys::expect_on(const Names& keys) {
  for (const std::string_view key : keys) {
    if (is_off(key)) mark_not_modelled(find(key).value(), "only true is modelled");
  }
}

void ForeignKeys::classify_unread_keys(std::string_view tool, bool is_dump) {
  std::vector<std::string> harmless;
  classify_unread_keys(tool_catalog().load_lineage(tool), "", is_dump, harmless);
  if (!harmless.empty())
    translation_.notes.push_back(object_.value().message(
        fmt::format("these change neither a step's time nor its memory: {}", fmt::join(harmless, ", "))));
}

void ForeignKeys::classify_unread_keys(const std::vector<Value>& presets, const std::string& path, bool is_dump,
                                       std::vector<std::string>& harmless) {
  if (!object_) return;
  for (const auto& [key, value] : object_->members()) {
    if (asked_.contains(key) || value.is_null()) continue;
    const std::string name = path + key.substr(key.starts_with(prefix_) ? prefix_.size() : 0);
    const bool is_feature = is_listed(name, presets, "harmless_when_off");
    if (is_dump && !(is_feature && is_turned_on(value))) continue;
    const std::optional<std::string_view> guess = nearest(key, {asked_.begin(), asked_.end()});
    if (is_feature && is_turned_on(value)) {
      mark_not_modelled(value);
    } else if (is_feature || is_listed(name, presets, "harmless")) {
      harmless.push_back(name);
    } else if (guess && edit_distance(key, *guess) == 1 && key.size() > 6 && !written(*guess)) {
      mark_not_modelled(value, fmt::format(R"(is not read; did you mean "{}"?)", *guess));
    } else {
      mark_not_modelled(value, "is not read, and may change time or memory");
    }
  }
  for (ForeignKeys& inner : inner_) inner.classify_unread_keys(presets, path + inner.key_ + '.', is_dump, harmless);
}

}  // namespace steptime::frameworks
