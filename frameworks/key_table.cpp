#include "frameworks/key_table.hpp"

namespace steptime::frameworks {
namespace {

Names spellings_of(const Json& row) {
  Names names;
  for (const Json& key : row["key"]) names.emplace_back(key.get_ref<const std::string&>());
  return names;
}

Json pairs_of(const Json& row) {
  if (row.value("switch", Json()) == true) return Json::parse("[[true, true], [false, false]]");
  Json pairs = row.value("switch", row.value("values", Json()));
  for (const Json& pair : row.value("also", Json::array())) pairs.push_back(pair);
  return pairs;
}

/// Returns the scenario's value, or null if the key sets none.
Json meaning_of(const Value& value, const Json& row, ForeignKeys& keys) {
  const Json pairs = pairs_of(row);
  if (row.contains("switch")) {
    if (pairs[0][0].is_number()) value.number(0, 1e30);
    return pairs[is_turned_on(value) ? 0 : 1][1];
  }
  if (row.contains("values")) {
    for (const Json& pair : pairs) {
      if (same_name(Value(pair[0], {}).spelling(), value.spelling())) return pair[1];
    }
    keys.mark_not_modelled(value, "is not modelled, and the default is taken in its place");
    return {};
  }
  if (row.contains("number")) return value.number(0, 1e9) > 0 ? value.json() : Json();
  if (value.json() == -1) return {};
  const Count count = value.count(0, Count{1} << 49);
  return count >= row.value("min", 1) ? Json(count) : Json();
}

}  // namespace

KeyTable::KeyTable(std::string_view tool, const char* table) {
  const std::vector<Value> presets = tool_catalog().load_lineage(tool);
  for (auto preset = presets.rbegin(); preset != presets.rend(); ++preset) {
    Json rows = preset->json().value("tables", Json::object()).value(table, Json::object());
    for (Json& row : rows) {
      if (row.is_string()) row = {{"key", row}};
    }
    rows_.merge_patch(rows);
  }
}

void KeyTable::read(ForeignKeys& keys, Translation& translation) const {
  for (const auto& row : rows_.items()) {
    const std::optional<Value> value = keys.find_any(spellings_of(row.value()));
    const Json meaning = value ? meaning_of(*value, row.value(), keys) : row.value().value("default", Json());
    if (!meaning.is_null()) translation.set(row.key(), meaning);
  }
}

void KeyTable::write(const Json& leaves, Json& keys) const {
  for (const auto& entry : rows_.items()) {
    const Json& row = entry.value();
    const Json leaf = leaves.value(entry.key(), Json());
    const std::string key(spellings_of(row).front());
    if (leaf.is_null()) continue;
    if (const Json pairs = pairs_of(row); !pairs.is_null()) {
      const auto pair = std::find_if(pairs.begin(), pairs.end(), [&](const Json& each) { return each[1] == leaf; });
      if (pair != pairs.end()) keys[key] = (*pair)[0];
    } else if (leaf.is_number() && (row.contains("number") || leaf >= row.value("min", 1))) {
      keys[key] = leaf;
    }
  }
}

}  // namespace steptime::frameworks
