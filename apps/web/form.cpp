#include "apps/web/form.hpp"

#include <nlohmann/json.hpp>

#include "report/schema.hpp"
#include "sim/scenario/keys.hpp"

namespace steptime::web {
namespace {

/// Lists have no fields, and are edited as JSON.
void list_keys(const KeyGroup& group, std::vector<const KeyBase*>& keys) {
  for (const KeyBase* key : group.members()) {
    const KeyGroup* inner = key->group();
    if (inner == nullptr) {
      keys.push_back(key);
    } else if (inner->form() == KeyGroup::Form::object || inner->form() == KeyGroup::Form::open_object) {
      list_keys(*inner, keys);
    }
  }
}

std::vector<const KeyBase*> form_keys() {
  std::vector<const KeyBase*> keys;
  list_keys(sim::scenario_keys(), keys);
  return keys;
}

void add_schema_words(const Json& schema, Json& words) {
  for (const Json& word : schema.value("enum", schema.value("examples", Json::array()))) {
    if (word.is_string()) words.push_back(word);
  }
  for (const Json& alternative : schema.value("anyOf", Json::array())) add_schema_words(alternative, words);
}

Json words_of_rule(const KeyRule& rule) {
  if (rule.kind == KeyRule::Kind::flag) return Json::array({"true", "false"});
  Json words = Json::array();
  add_schema_words(report::rule_schema(rule), words);
  return words;
}

}  // namespace

Json form_fields() {
  Json fields = Json::array();
  for (const KeyBase* key : form_keys()) {
    const KeyRule::Kind kind = key->rule().kind;
    fields.push_back(
        {{"path", key->path()},
         {"meaning", key->meaning()},
         {"words", words_of_rule(key->rule())},
         {"isText", kind == KeyRule::Kind::text},
         {"isChoice", kind == KeyRule::Kind::flag || kind == KeyRule::Kind::choice || kind == KeyRule::Kind::name}});
  }
  return fields;
}

Json field_values(const Settings& settings) {
  Json values = Json::object();
  for (const KeyBase* key : form_keys()) {
    const std::string path = key->path();
    std::optional<Value> value = settings.stated(path);
    // A bare name in place of an object stands for one of that object's keys.
    if (const std::size_t dot = path.rfind('.'); !value && dot != std::string::npos) {
      const std::string owner = path.substr(0, dot);
      const std::optional<Value> name = settings.stated(owner);
      if (name && !name->is_object() && settings.keys().find(owner)->group()->shorthand() == key->name()) value = name;
    }
    if (value) values[path] = value->spelling();
  }
  return values;
}

std::string key_in_message(std::string_view message, std::string_view file) {
  if (!message.starts_with(std::string(file) + ": ")) return {};
  message.remove_prefix(file.size() + 2);
  const std::string_view path = message.substr(0, message.find(": "));
  return sim::scenario_keys().find(path) != nullptr ? std::string(path) : std::string();
}

}  // namespace steptime::web
