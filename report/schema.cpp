#include "report/schema.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "sim/scenario/keys.hpp"

namespace steptime::report {
namespace {

using RuleKind = KeyRule::Kind;
using Form = KeyGroup::Form;

constexpr std::string_view quantity_definitions = R"json({
  "time": {"description": "A time with its unit.", "type": ["string", "null"], "examples": ["500 ns", "60 s", "21 d"],
           "pattern": "^\\s*[0-9.eE+]+(-[0-9]+)?\\s*(ps|ns|us|\u00b5s|\u03bcs|ms|s|min|h|d)\\s*$"},
  "size": {"description": "A size with its unit. GB is 10^9 bytes and GiB 2^30.", "type": ["string", "null"],
           "examples": ["25 MiB", "80 GB"], "pattern": "^\\s*[0-9.eE+]+(-[0-9]+)?\\s*([kKMGTP]|[KMGT]i)?B\\s*$"},
  "rate": {"description": "A bandwidth in one direction, with its unit.", "type": ["string", "null"],
           "examples": ["400 Gbit/s", "50 GB/s"],
           "pattern": "^\\s*[0-9.eE+]+(-[0-9]+)?\\s*([kKMGTP]|[KMGT]i)?(B/s|Bps|bit/s|b/s|bps)\\s*$"},
  "count": {"description": "A count, as a number or as text such as 7.5B.", "type": ["integer", "string", "null"],
            "minimum": 0, "pattern": "^\\s*[0-9.eE+]+(-[0-9]+)?\\s*[kKmMbBGtT]?\\s*$"}})json";

Names names_in(const KeyRule& rule) {
  return rule.kind == RuleKind::name ? rule.names() : Names(rule.words.begin(), rule.words.end());
}

Json types_or_null(Json types) {
  if (!types.is_array()) types = Json::array({types});
  types.push_back("null");
  return types;
}

}  // namespace

Json rule_schema(const KeyRule& rule) {
  const auto reference = [](const char* name) { return Json{{"$ref", std::string("#/definitions/") + name}}; };
  switch (rule.kind) {
    case RuleKind::flag:
      return {{"type", types_or_null("boolean")}};
    case RuleKind::integer:
      return {{"type", types_or_null("integer")},
              {"minimum", static_cast<Count>(rule.min)},
              {"maximum", static_cast<Count>(rule.max)}};
    case RuleKind::number:
      return {{"type", types_or_null("number")}, {"minimum", rule.min}, {"maximum", rule.max}};
    case RuleKind::count:
      return reference("count");
    case RuleKind::size:
      return reference("size");
    case RuleKind::time:
      return reference("time");
    case RuleKind::rate:
      return reference("rate");
    case RuleKind::text:
      return {{"type", types_or_null("string")}};
    case RuleKind::name:
      // Names are matched loosely, and some may be paths, so the schema only suggests them.
      return {{"type", types_or_null("string")}, {"examples", names_in(rule)}};
    case RuleKind::choice: {
      Json words = names_in(rule);
      words.push_back(nullptr);
      return {{"enum", words}};
    }
    case RuleKind::custom:
      break;
  }
  Json schema = Json::parse(rule.schema);
  if (schema.contains("type")) schema["type"] = types_or_null(schema["type"]);
  return schema;
}

namespace {

Json key_schema(const KeyBase& key);

Json object_schema(const KeyGroup& group) {
  Json schema{{"description", group.meaning()}, {"type", types_or_null("object")}, {"properties", Json::object()}};
  for (const KeyBase* member : group.members()) schema["properties"][std::string(member->name())] = key_schema(*member);
  if (group.form() != Form::open_object) schema["additionalProperties"] = false;
  return schema;
}

/// An entry of a list inherits from no preset, so it must state its required keys itself.
Json entry_schema(const KeyGroup& group) {
  Json schema = object_schema(group);
  for (const KeyBase* member : group.members()) {
    if (std::holds_alternative<Required>(member->otherwise())) schema["required"].push_back(member->name());
  }
  return schema;
}

Json key_schema(const KeyBase& key) {
  Json schema{{"description", key.meaning()}};
  const KeyGroup* group = key.group();
  if (group == nullptr) {
    schema.update(rule_schema(key.rule()));
  } else if (group->form() == Form::list) {
    schema.update({{"type", types_or_null("array")}, {"items", entry_schema(*group)}});
  } else if (group->form() == Form::cases) {
    schema["type"] = types_or_null("array");
    for (const KeyBase* kind : group->members()) {
      Json& entry = schema["items"]["anyOf"].emplace_back(entry_schema(*kind->group()));
      entry["properties"]["kind"] = {{"description", kind->meaning()}, {"const", kind->name()}};
    }
  } else if (group->shorthand().empty()) {
    return object_schema(*group);
  } else {
    schema["anyOf"] = Json::array({key_schema(*group->find(group->shorthand())), object_schema(*group)});
  }
  return schema;
}

std::string values_in_words(const KeyRule& rule) {
  const auto range = [&](std::string_view noun) {
    if (rule.max > 1e4) return fmt::format("{} from {}", noun, grouped_count(static_cast<Count>(rule.min)));
    return fmt::format("{} from {:g} to {:g}", noun, rule.min, rule.max);
  };
  switch (rule.kind) {
    case RuleKind::flag:
      return "True or false";
    case RuleKind::integer:
      return range("An integer");
    case RuleKind::count:
      return range("A count");
    case RuleKind::number:
      return range("A number");
    case RuleKind::size:
      return "A size";
    case RuleKind::time:
      return "A time";
    case RuleKind::rate:
      return "A bandwidth";
    case RuleKind::text:
      return "Text";
    case RuleKind::name:
      if (!rule.what.empty()) return fmt::format("See `steptime list {}`", rule.what);
      [[fallthrough]];
    case RuleKind::choice:
      return fmt::format("`{}`", fmt::join(names_in(rule), "`, `"));
    case RuleKind::custom:
      break;
  }
  return std::string(rule.what);
}

std::string default_in_words(const KeyDefault& otherwise) {
  return std::visit(
      [](const auto& value) {
        using Type = std::decay_t<decltype(value)>;
        if constexpr (std::is_same_v<Type, Depends>) {
          return std::string(value.in_words);
        } else if constexpr (std::is_same_v<Type, Required>) {
          return std::string("Required");
        } else {
          return fmt::format("`{}`", value);
        }
      },
      otherwise);
}

std::string form_in_words(const KeyGroup& group) {
  if (group.form() == Form::list || group.form() == Form::cases) return "A list of objects";
  return group.shorthand().empty() ? "An object" : fmt::format("An object, or just its `{}`", group.shorthand());
}

/// Adds a group's table, and then its members' tables. `first_headings` maps each table to the heading under which it
/// first appeared, so that a repeat can refer there.
void add_reference(const KeyGroup& group, const std::string& heading,
                   std::map<std::string, std::string>& first_headings, std::string& page) {
  const bool has_cases = group.form() == Form::cases;
  std::string table =
      has_cases ? "Each entry has one of these kinds.\n" : "| Key | Meaning | Values | Default |\n|---|---|---|---|\n";
  for (const KeyBase* key : group.members()) {
    if (has_cases) break;
    table += fmt::format("| `{}` | {} | {} | {} |\n", key->name(), key->meaning(),
                         key->group() != nullptr ? form_in_words(*key->group()) : values_in_words(key->rule()),
                         default_in_words(key->otherwise()));
  }
  const auto [first, is_new] = first_headings.try_emplace(table, heading);
  page += fmt::format("\n## {}\n\n{}{}{}", heading, group.meaning(), is_new ? "\n\n" : " ",
                      is_new ? table : fmt::format("The keys are those of {}.\n", first->second));
  if (!is_new) return;
  for (const KeyBase* key : group.members()) {
    if (key->group() == nullptr) continue;
    add_reference(
        *key->group(),
        has_cases ? fmt::format("`{}` of kind `{}`", group.path(), key->name()) : fmt::format("`{}`", key->path()),
        first_headings, page);
  }
}

}  // namespace

Json scenario_schema() {
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "steptime scenario"}};
  schema.update(object_schema(sim::scenario_keys()));
  // `steptime collective` needs no model.
  schema["required"] = {topologies::cluster_keys().name()};
  schema["definitions"] = Json::parse(quantity_definitions);
  return schema;
}

std::string scenario_reference() {
  std::string page =
      "# Reference of scenario keys\n\n[Scenarios](scenarios.md) explains the format. `./dev reference` writes this "
      "page from the keys' "
      "declarations.\n";
  std::map<std::string, std::string> first_headings;
  add_reference(sim::scenario_keys(), "The top", first_headings, page);
  return page;
}

}  // namespace steptime::report
