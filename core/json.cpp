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

namespace steptime::inline core {
namespace {

/// Returns the length of the comment or string, perhaps unfinished, that starts `text`. Any other token has length 1.
std::size_t token_length(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.size(), text.find_first_of("\r\n"));
  if (text.starts_with("/*")) return std::min(text.size() - 2, text.find("*/", 2)) + 2;
  if (!text.starts_with('"')) return 1;
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(text.size(), end + 1);
}

/// Rewrites the two things that the parser lacks. A trailing comma becomes a space. Python's Infinity and NaN, which
/// a model's config may have, become text, so that they are refused only where a number is needed.
std::string as_standard_json(std::string_view text) {
  constexpr std::array<std::string_view, 3> python_numbers{"Infinity", "-Infinity", "NaN"};
  std::string standard;
  standard.reserve(text.size());
  constexpr std::size_t none = std::string::npos;
  std::size_t comma_after_value = none;
  for (char previous = '['; !text.empty();) {
    const auto number =
        std::ranges::find_if(python_numbers, [&](std::string_view word) { return text.starts_with(word); });
    const bool is_number = number != python_numbers.end();
    const std::string_view token = is_number ? *number : text.substr(0, token_length(text));
    if (!trimmed(token).empty() && !token.starts_with('/')) {
      if ((token == "}" || token == "]") && comma_after_value != none) standard[comma_after_value] = ' ';
      comma_after_value = token == "," && previous != '[' && previous != '{' ? standard.size() : none;
      previous = token.front();
    }
    const std::string_view quote = is_number ? "\"" : "";
    standard.append(quote).append(token).append(quote);
    text.remove_prefix(token.size());
  }
  return standard;
}

/// Returns advice if the syntax error at `position` is a common mistake, and otherwise an empty string.
std::string_view advice_on_syntax(std::string_view text, std::size_t position, std::string_view complaint) {
  const auto says = [&](std::string_view part) { return complaint.find(part) != std::string_view::npos; };
  if (says("UTF-8")) return "save the file as UTF-8";
  if (says("after backslash") || says("'\\u' must")) return R"(write a path with / or \\)";
  if (says("invalid string")) return {};
  const std::string_view rest = text.substr(std::clamp<std::size_t>(position, 1, text.size()) - 1);
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> common_mistakes{{
      {"'", "use double quotes"},
      {"\u201c", "use straight quotes"},
      {"\u00a0", "this is a no-break space; use a plain one"},
      {"`", "remove the Markdown fence"},
      {"#", "begin a comment with //"},
      {"True", "write true"},
      {"False", "write false"},
      {"None", "write null"},
  }};
  for (const auto& [sign, advice] : common_mistakes) {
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
    check_count(length(object.keys), max_keys_of_object, "keys in one object");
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
    check_count(++values_, max_values, "values");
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
    // The parser would take a zero byte for the end of the file.
    if (text.find('\0') < text.find_last_not_of('\0')) throw InputError("has a zero byte in it; save it as UTF-8");
    text = as_standard_json(text);
    Json root;
    DocumentBuilder builder(text, root);
    Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
    return root;
  });
}

std::string to_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'; }

std::string compact_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace steptime::inline core
