#include "core/value.hpp"

#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "core/text_file.hpp"

namespace steptime::inline core {

namespace {

const char* advice_on_quotes(const Value& value) {
  return value.is_text() && Json::accept(value.text()) ? ", without quotes" : "";
}

}  // namespace

struct Value::Document {
  Json root;
  Origins origins;
};

Value::Value(Json root, Origin origin)
    : document_(std::make_shared<Document>(Document{std::move(root), {std::move(origin)}})),
      json_(&document_->root),
      origins_(&document_->origins) {}

Value Value::merged(Json root, Origins origins, std::string path) {
  Value result(Json(), {});
  result.document_ = std::make_shared<Document>(Document{std::move(root), std::move(origins)});
  result.json_ = &result.document_->root;
  result.origins_ = &result.document_->origins;
  result.path_ = std::move(path);
  return result;
}

Value Value::from_text(std::string text, const Origin& origin) {
  return {parse_json(std::move(text), origin.name), origin};
}

Value Value::from_text(NamedText file) {
  return from_text(std::move(file.text), {file.name, std::filesystem::path(file.name).parent_path()});
}

Value Value::from_file(const std::filesystem::path& path, const Files& files) {
  return from_text({path.string(), files.read(path)});
}

bool Value::is_null() const { return json_->is_null(); }
bool Value::is_boolean() const { return json_->is_boolean(); }
bool Value::is_number() const { return json_->is_number(); }
bool Value::is_text() const { return json_->is_string(); }
bool Value::is_object() const { return json_->is_object(); }
bool Value::is_list() const { return json_->is_array(); }

bool Value::boolean() const {
  if (!is_boolean()) fail_expecting(fmt::format("true or false{}", advice_on_quotes(*this)));
  return json_->get<bool>();
}

std::string Value::text() const {
  if (!is_text()) fail_expecting("text in quotes");
  return json_->get<std::string>();
}

double Value::number(double min, double max) const {
  if (!is_number() || json_->get<double>() < min || json_->get<double>() > max) {
    fail_expecting(fmt::format("a number from {} to {}", min, max));
  }
  return json_->get<double>();
}

Count Value::integer(Count min, Count max) const {
  const double value = is_number() ? json_->get<double>() : 0.5;
  if (value != std::floor(value) || value < real(min) || value > real(max)) {
    fail_expecting(
        fmt::format("a whole number from {} to {}{}", grouped_count(min), grouped_count(max), advice_on_quotes(*this)));
  }
  return json_->get<Count>();
}

Count Value::count(Count min, Count max) const {
  if (!is_text()) return integer(min, max);
  const Count value = located([&] { return parse_count(text()); });
  if (value < min || value > max) {
    fail_expecting(fmt::format("a count from {} to {}", short_count(real(min)), short_count(real(max))));
  }
  return value;
}

Bandwidth Value::bandwidth() const {
  const auto rate = quantity<Bandwidth>();
  if (rate < Bandwidth(1'000) || rate > Bandwidth(100'000'000'000'000)) fail_expecting("from 1 kB/s to 100 TB/s");
  return rate;
}

void Value::expect_version(Count newest) const {
  if (integer(1, 1'000'000) > newest)
    fail(fmt::format("this steptime reads version {}; a newer one is needed", newest));
}

std::filesystem::path Value::file_path() const { return origin().folder / text(); }

std::vector<Value> Value::elements() const {
  if (!json_->is_array()) fail_expecting("a list in square brackets");
  std::vector<Value> result;
  for (const Json& element : *json_)
    result.push_back(child(element, std::to_string(result.size()), fmt::format("{}[{}]", path_, result.size())));
  return result;
}

std::vector<std::pair<std::string, Value>> Value::members() const {
  if (!is_object()) fail_expecting("an object in braces");
  std::vector<std::pair<std::string, Value>> result;
  for (auto entry = json_->begin(); entry != json_->end(); ++entry) {
    result.emplace_back(entry.key(), child(*entry, entry.key(), path_of(entry.key())));
  }
  return result;
}

std::optional<Value> Value::member(std::string_view key) const {
  if (!is_object()) fail_expecting("an object in braces");
  const auto found = json_->find(std::string(key));
  if (found == json_->end()) return std::nullopt;
  return child(*found, key, path_of(key));
}

std::string Value::spelling() const { return is_text() ? text() : compact_text(*json_); }

std::string Diagnostic::text() const {
  if (file.empty() && path.empty()) return message;
  return path.empty() ? fmt::format("{}: {}", file, message) : fmt::format("{}: {}: {}", file, excerpt(path), message);
}

std::vector<std::string> texts_of(const std::vector<Diagnostic>& diagnostics) {
  std::vector<std::string> texts;
  texts.reserve(diagnostics.size());
  for (const Diagnostic& diagnostic : diagnostics) texts.push_back(diagnostic.text());
  return texts;
}

Diagnostic Value::warning(std::string_view text) const {
  return {.message = std::string(text), .file = origin().name, .path = path_};
}

std::string Value::message(std::string_view text) const { return warning(text).text(); }

void Value::fail(std::string_view text) const { throw InputError(message(text)); }

void Value::fail_expecting(std::string_view expected) const {
  const std::string found = is_object()         ? "an object"
                            : json_->is_array() ? "a list"
                            : is_text()         ? fmt::format(R"("{}")", excerpt(text()))
                                                : spelling();
  fail(fmt::format("expected {}; found {}", expected, found));
}

Value Value::stand_in(std::string_view key, Json json) const {
  Value result(std::move(json), {origin().name, origin().folder, true});
  result.path_ = path_of(key);
  return result;
}

Value Value::child(const Json& json, std::string_view key, std::string path) const {
  Value result = *this;
  result.json_ = &json;
  const auto own = origins_->members.find(key);
  result.has_own_origins_ = has_own_origins_ && own != origins_->members.end();
  if (result.has_own_origins_) result.origins_ = &own->second;
  result.path_ = std::move(path);
  return result;
}

std::string Value::path_of(std::string_view key) const {
  return path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
}

}  // namespace steptime::inline core
