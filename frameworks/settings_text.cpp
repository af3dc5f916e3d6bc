#include "frameworks/settings_text.hpp"

#include <algorithm>
#include <map>

#include <fmt/ranges.h>

#include "core/yaml.hpp"
#include "frameworks/words.hpp"

namespace steptime::frameworks {
namespace {

/// Whether YAML, and --set, read this text as itself without quotes.
bool is_plain_word(const Json& value) {
  if (!value.is_string()) return false;
  const auto& text = value.get_ref<const std::string&>();
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("._-/").find(static_cast<char>(letter)) != std::string::npos;
  };
  return !text.empty() && text.size() < 200 && std::isalpha(static_cast<unsigned char>(text.front())) != 0 &&
         std::ranges::all_of(text, is_plain) && parse_yaml(text, "a word") == value;
}

std::string yaml_scalar(const Json& value) {
  return is_plain_word(value) ? value.get<std::string>() : compact_text(value);
}

std::string yaml_text(const Json& keys, int depth) {
  std::string text;
  for (const auto& entry : keys.items()) {
    const bool is_nested = entry.value().is_object() && !entry.value().empty();
    text +=
        fmt::format("{:{}}{}:{}", "", 2 * depth, entry.key(),
                    is_nested ? '\n' + yaml_text(entry.value(), depth + 1) : ' ' + yaml_scalar(entry.value()) + '\n');
  }
  return text;
}

std::string toml_text(const Json& keys) {
  std::map<std::string, std::string> tables;
  for (const auto& entry : keys.items()) {
    const std::size_t dot = entry.key().rfind('.');
    tables[entry.key().substr(0, dot)] +=
        fmt::format("{} = {}\n", entry.key().substr(dot + 1), compact_text(entry.value()));
  }
  std::string text;
  for (const auto& [name, lines] : tables) text += fmt::format("\n[{}]\n{}", name, lines);
  return text;
}

std::string option_text(std::string key, const Json& value) {
  std::ranges::replace(key, '_', '-');
  std::string text = "--" + key;
  if (value.is_boolean() || value.is_null()) return text;
  for (const Json& each : value)
    text += ' ' + for_shell(each.is_string() ? each.get<std::string>() : compact_text(each));
  return text;
}

std::string script_text(const SettingsSheet& sheet) {
  std::string text;
  for (const std::string& variable : sheet.environment) text += fmt::format("export {}\n", variable);
  text += torchrun_words(sheet) + " pretrain_gpt.py";
  for (const auto& entry : sheet.keys.items()) {
    if (entry.value() != false) text += " \\\n  " + option_text(entry.key(), entry.value());
  }
  return text + '\n';
}

}  // namespace

std::string settings_text(Syntax syntax, const SettingsSheet& sheet, const std::vector<std::string>& comments) {
  const std::string heading = fmt::format("# {}\n", fmt::join(comments, "\n# "));
  if (syntax == Syntax::yaml) return heading + yaml_text(sheet.keys, 0);
  if (syntax == Syntax::toml) return heading + toml_text(sheet.keys);
  if (syntax == Syntax::recipe) return heading + recipe_text(sheet.keys);
  if (syntax == Syntax::shell) return "#!/bin/sh\n" + heading + script_text(sheet);
  Json json{{"_comment", comments}};
  json.update(sheet.keys);
  return to_text(json);
}

std::string edit_text(Syntax syntax, const std::string& key, const Json& value) {
  if (syntax == Syntax::shell) return (value.is_null() || value == false ? "remove " : "") + option_text(key, value);
  if (value.is_null()) return "remove " + key;
  if (syntax != Syntax::recipe) return fmt::format("{}: {}", key, yaml_scalar(value));
  return fmt::format("{} = {}", key, recipe_value(key, value));
}

std::string inline_text(const Json& value) {
  return is_plain_word(value) ? value.get<std::string>() : value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace steptime::frameworks
