#include "core/yaml.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <yaml-cpp/yaml.h>

#include "core/errors.hpp"
#include "core/limits.hpp"
#include "core/plain_text.hpp"
#include "core/spelling.hpp"

namespace steptime::inline core {
namespace {

class YamlReader {
 public:
  Json read(const YAML::Node& node, int depth) {
    check_nesting(depth);
    check_count(++values_, max_values, "values");
    if (node.IsScalar()) return scalar(node);
    if (node.IsMap()) return map(node, depth);
    if (!node.IsSequence()) return {};
    Json list = Json::array();
    for (const YAML::Node& element : node) list.push_back(read(element, depth + 1));
    return list;
  }

 private:
  /// Counts a scalar's text against the size limit at every use, since an alias repeats the text.
  const std::string& text_of(const YAML::Node& node) {
    check_count(characters_ += std::ssize(node.Scalar()), default_file_limit.count(),
                "characters, with its aliases spelt out,");
    return node.Scalar();
  }

  Json scalar(const YAML::Node& node) {
    const std::string& text = text_of(node);
    if (node.Tag() != "?") return text;
    if (bool flag = false; text.size() > 1 && YAML::convert<bool>::decode(node, flag)) return flag;
    std::string digits = text;
    std::erase(digits, '_');
    return number_in<double>(digits) && Json::accept(digits) ? Json::parse(digits) : Json(text);
  }

  Json map(const YAML::Node& node, int depth) {
    Json object = Json::object();
    Json merged = Json::array();
    std::set<std::string> keys;
    // The object's own emplace would search it for every key.
    const auto add = [&](const std::string& key, Json value) {
      if (!keys.insert(key).second) return false;
      check_count(length(keys), max_keys_of_object, "keys in one object");
      object.get_ref<Json::object_t&>().emplace_back(key, std::move(value));
      return true;
    };
    for (const auto& entry : node) {
      const std::string& key = text_of(entry.first);
      Json value = read(entry.second, depth + 1);
      if (key == "<<") {
        merged = value.is_array() ? value : Json::array({value});
      } else if (!add(key, std::move(value))) {
        throw InputError(
            fmt::format("line {}: the key {} is repeated; keep one", entry.first.Mark().line + 1, excerpt(key)));
      }
    }
    for (const Json& defaults : merged) {
      for (const auto& entry : defaults.items()) add(entry.key(), entry.value());
    }
    return object;
  }

  int values_ = 0;
  Count characters_ = 0;
};

/// Returns advice if this line has a common mistake, and otherwise an empty string.
std::string_view advice_on_line(std::string_view line) {
  if (line.starts_with("```")) return "; remove the Markdown fence";
  return line.find('\t') < line.find_first_not_of(" \t") ? "; indent with spaces, not tabs" : "";
}

Json read_document(const std::vector<std::string>& lines) try {
  return YamlReader().read(YAML::Load(fmt::format("{}\n", fmt::join(lines, "\n"))), 0);
} catch (const YAML::Exception& error) {
  // yaml-cpp reports BAD_FILE when it reaches its own, deeper limit on nesting.
  if (error.msg == YAML::ErrorMsg::BAD_FILE) check_nesting(max_nesting + 1);
  const int line = std::clamp(error.mark.line, 0, length(lines) - 1);
  throw InputError(fmt::format("not valid YAML: line {}: {}{}", line + 1, error.msg, advice_on_line(lines[line])));
}

/// Whether anything follows a `---` that has something before it.
bool has_second_document(const std::vector<std::string>& lines) {
  const auto is_content = [](const std::string& line) {
    return !trimmed(line).empty() && !trimmed(line).starts_with('#') && !line.starts_with('%') &&
           trimmed(line) != "---";
  };
  const auto divider = std::find_if(std::ranges::find_if(lines, is_content), lines.end(), [](const std::string& line) {
    return line.starts_with("---") && trimmed(line) == "---";
  });
  return std::any_of(divider, lines.end(), is_content);
}

}  // namespace

Json parse_yaml(const std::string& text, std::string_view name) {
  return at_place(name, [&] {
    check_size(Bytes(std::ssize(text)), max_yaml_file_size);
    const std::vector<std::string> lines = lines_of(text);
    if (has_second_document(lines)) throw InputError("a second YAML document begins at ---; give one in each file");
    return read_document(lines);
  });
}

}  // namespace steptime::inline core
