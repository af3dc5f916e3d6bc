#include "core/json.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/errors.hpp"
#include "core/limits.hpp"
#include "core/plain_text.hpp"
#include "core/spelling.hpp"

namespace steptime {
namespace {

/// Overwrites with spaces, so that the parser's line and column numbers stay true.
void blank_trailing_commas(std::string& text) {
  constexpr std::size_t none = std::string::npos;
  std::size_t comma = none;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = std::string_view(text).substr(at);
    if (rest.starts_with("//") || rest.starts_with("/*")) {
      const bool is_line = rest[1] == '/';
      at = is_line ? text.find_first_of("\r\n", at) : text.find("*/", at + 2);
      if (at == none) return;
      at += is_line ? 0 : 1;
    } else if (!trimmed(rest.substr(0, 1)).empty()) {
      if ((rest[0] == '}' || rest[0] == ']') && comma != none) text[comma] = ' ';
      comma = rest[0] == ',' ? at : none;
      if (rest[0] != '"') continue;
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    }
  }
}

/// Names the habit that broke the parser at `position`, if it is a usual one.
std::string_view advice_on_syntax(std::string_view text, std::size_t position, std::string_view complaint) {
  const auto says = [&](std::string_view part) { return complaint.find(part) != std::string_view::npos; };
  if (says("UTF-8")) return "save the file as UTF-8";
  if (says("after backslash") || says("'\\u' must")) return R"(write a path with / or \\)";
  if (says("invalid string")) return {};
  const std::string_view rest = text.substr(std::clamp<std::size_t>(position, 1, text.size()) - 1);
  constexpr std::array<std::pair<std::string_view, std::string_view>, 10> habits{{
      {"'", "use double quotes"},
      {"\u201c", "use straight quotes"},
      {"\u00a0", "this is a no-break space; use a plain one"},
      {"`", "remove the Markdown fence"},
      {"#", "begin a comment with //"},
      {"True", "write true"},
      {"False", "write false"},
      {"None", "write null"},
      {"NaN", "JSON has no NaN; write a number or null"},
      {"Infinity", "JSON has no Infinity; write a number or null"},
  }};
  for (const auto& [sign, advice] : habits) {
    if (rest.starts_with(sign)) return advice;
  }
  return {};
}

/// Builds a document from the parser's events. The library's own builder would keep the last of a repeated key in
/// silence, has no limits, and takes quadratic time over a long object, or with a callback over a long list.
class DocumentBuilder final : public Json::json_sax_t {
 public:
  DocumentBuilder(std::string_view text, Json& root) : text_(text), root_(root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*written*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    OpenValue& object = open_.back();
    members_of(*object.value).emplace_back(name, nullptr);
    if (!object.keys.insert(name).second) throw InputError(excerpt(path()) + ": this key is repeated; keep one");
    check_count(length(object.keys), most_keys_of_object, "keys in one object");
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& error) override {
    std::string_view complaint = error.what();
    complaint = complaint.substr(complaint.find("] ") + 2, 300);
    const std::string_view advice = advice_on_syntax(text_, position, complaint);
    if (advice.empty()) throw InputError(fmt::format("not valid JSON: {}", complaint));
    throw InputError(fmt::format("not valid JSON: {}: {}", complaint.substr(0, complaint.find(':')), advice));
  }

 private:
  struct OpenValue {
    Json* value;
    std::set<std::string> keys;
  };

  static Json::object_t::Container& members_of(Json& object) { return object.get_ref<Json::object_t&>(); }

  Json& next_place() {
    check_count(++values_, most_values, "values");
    if (open_.empty()) return root_;
    Json& parent = *open_.back().value;
    return parent.is_array() ? parent.emplace_back() : members_of(parent).back().second;
  }

  bool add(Json value) {
    next_place() = std::move(value);
    return true;
  }

  bool open(Json value) {
    check_nesting(length(open_));
    open_.push_back({&(next_place() = std::move(value))});
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::string path() const {
    std::string steps;
    for (const auto& [value, keys] : open_) {
      steps += value->is_array() ? fmt::format("[{}]", value->size() - 1)
                                 : (steps.empty() ? "" : ".") + members_of(*value).back().first;
    }
    return steps;
  }

  std::string_view text_;
  Json& root_;
  std::vector<OpenValue> open_;
  int values_ = 0;
};

}  // namespace

Json parse_json(std::string text, std::string_view name) {
  return at_place(name, [&] {
    if (trimmed(text).empty()) throw InputError("is empty; expected a JSON object");
    // The parser would take one for the end of the file.
    if (text.find('\0') < text.find_last_not_of('\0')) throw InputError("has a zero byte in it; save it as UTF-8");
    blank_trailing_commas(text);
    Json root;
    DocumentBuilder builder(text, root);
    Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
    return root;
  });
}

std::string to_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'; }

std::string compact_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace steptime
