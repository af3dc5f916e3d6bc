#include "sim/scenario/importers/translation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/scenario/layers.hpp"

namespace steptime {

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
  const std::optional<Value> prefixed = object_->member(prefix_ + std::string(key));
  return prefixed ? prefixed : object_->member(key);
}

std::optional<Value> ForeignKeys::find(std::string_view key) {
  asked_.insert({std::string(key), prefix_ + std::string(key)});
  const std::optional<Value> value = written(key);
  return value && !value->is_null() && !is_auto(key) ? value : std::nullopt;
}

bool ForeignKeys::is_auto(std::string_view key) const {
  const std::optional<Value> value = written(key);
  return value && value->is_text() && value->text() == "auto";
}

bool ForeignKeys::is_on(std::string_view key) {
  const std::optional<Value> value = find(key);
  if (!value || value->json().empty() || value->json() == 0) return false;
  const Names off{"", "false", "no", "none"};
  return value->json().is_structured() ||
         std::ranges::none_of(off, [&](std::string_view word) { return same_name(word, value->spelling()); });
}

void ForeignKeys::copy_count(std::string_view key, std::string_view path, Count least) {
  const std::optional<Value> value = find(key);
  if (!value || (value->is_number() && value->json() == -1)) return;
  if (const Count count = value->count(0, Count{1} << 49); count >= least) translation_.set(path, count);
}

void ForeignKeys::copy_flag(std::string_view key, std::string_view path) {
  if (const std::optional<Value> value = find(key)) translation_.set(path, value->boolean());
}

void ForeignKeys::leave_out(const Names& keys) {
  for (const std::string_view key : keys) {
    if (is_on(key)) leave_out(find(key).value());
  }
}

void ForeignKeys::leave_out(const Value& value, std::string_view what) {
  translation_.unmodelled.push_back(value.message(what));
}

void ForeignKeys::note_the_rest() {
  if (!object_) return;
  std::vector<std::string> rest;
  for (const auto& [key, value] : object_->members()) {
    if (asked_.contains(key) || value.is_null()) continue;
    const std::optional<std::string_view> guess = nearest(key, {asked_.begin(), asked_.end()});
    if (guess && edit_distance(key, *guess) == 1 && key.size() > 6 && !written(*guess)) {
      leave_out(value, fmt::format(R"(is not read; did you mean "{}"?)", *guess));
    } else {
      rest.push_back(key);
    }
  }
  if (!rest.empty())
    translation_.notes.push_back(
        object_->message(fmt::format("taken to change neither time nor memory: {}", fmt::join(rest, ", "))));
}

}  // namespace steptime
