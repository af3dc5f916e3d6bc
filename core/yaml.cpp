#include "core/yaml.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <yaml-cpp/yaml.h>

#include "core/errors.hpp"
#include "core/plain_text.hpp"
#include "core/spelling.hpp"

namespace steptime {
namespace {

constexpr int deepest_yaml = 64;
/// Aliases can make a few lines stand for very many values.
constexpr int most_yaml_values = 1'000'000;

class YamlReader {
 public:
  explicit YamlReader(std::string_view name) : name_(name) {}

  Json read(const YAML::Node& node, int depth) {
    if (depth > deepest_yaml) fail(fmt::format("nested deeper than the limit of {}", deepest_yaml));
    if (++values_ > most_yaml_values) fail(fmt::format("more values than the limit of {}", most_yaml_values));
    if (node.IsScalar()) return scalar(node);
    if (node.IsMap()) return map(node, depth);
    if (!node.IsSequence()) return {};
    Json list = Json::array();
    for (const YAML::Node& element : node) list.push_back(read(element, depth + 1));
    return list;
  }

 private:
  [[noreturn]] void fail(const std::string& reason) const { throw InputError(fmt::format("{}: {}", name_, reason)); }

  static Json scalar(const YAML::Node& node) {
    const std::string& text = node.Scalar();
    if (node.Tag() != "?") return text;
    if (bool flag = false; text.size() > 1 && YAML::convert<bool>::decode(node, flag)) return flag;
    std::string digits = text;
    std::erase(digits, '_');
    const Json number = Json::parse(digits, nullptr, /*allow_exceptions=*/false);
    return number.is_number() ? number : Json(text);
  }

  Json map(const YAML::Node& node, int depth) {
    Json object = Json::object();
    Json merged = Json::array();
    for (const auto& entry : node) {
      const std::string& key = entry.first.Scalar();
      Json value = read(entry.second, depth + 1);
      if (key == "<<") {
        merged = value.is_array() ? value : Json::array({value});
      } else if (!object.emplace(key, std::move(value)).second) {
        fail(fmt::format("line {}: the key {} is repeated; keep one", entry.first.Mark().line + 1, key));
      }
    }
    for (const Json& defaults : merged) {
      for (const auto& entry : defaults.items()) object.emplace(entry.key(), Json(entry.value()));
    }
    return object;
  }

  std::string_view name_;
  int values_ = 0;
};

}  // namespace

Json parse_yaml(const std::string& text, std::string_view name) try {
  return YamlReader(name).read(YAML::Load(fmt::format("{}\n", fmt::join(lines_of(text), "\n"))), 0);
} catch (const YAML::Exception& error) {
  throw InputError(fmt::format("{}: not valid YAML: line {}: {}", name, error.mark.line + 1, error.msg));
}

}  // namespace steptime
