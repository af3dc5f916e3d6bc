#include "core/settings.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"

namespace steptime::inline core {
namespace {

constexpr std::size_t max_path_steps = 16;

/// One place in a tree that is being changed. `keys` is null unless an object is declared there.
struct TreePlace {
  Json& json;
  Origins& origins;
  const KeyGroup* keys;

  const KeyBase* declared(const std::string& key) const { return keys != nullptr ? keys->find(key) : nullptr; }
  bool keeps_nulls() const { return keys != nullptr && keys->form() == KeyGroup::Form::open_object; }
  Origins& origins_of(const std::string& step) const {
    return origins.members.try_emplace(step, Origins{origins.origin}).first->second;
  }

  TreePlace member(const std::string& key) const {
    const KeyBase* own = declared(key);
    return {json[key], origins_of(key), own != nullptr ? own->group() : nullptr};
  }

  /// Makes this place an object. A bare name is expanded. Any other non-object becomes {} from `origin`.
  void open(const Origin& origin) const {
    if (keys != nullptr && json.is_string()) json = keys->in_full(json);
    if (json.is_object()) return;
    json = Json::object();
    origins = {origin};
  }
};

[[noreturn]] void refuse_assignment(std::string_view assignment, std::string_view reason) {
  throw InputError(fmt::format("{} {}: {}", assignment_origin, assignment, reason));
}

std::vector<std::string> steps_of(std::string path) {
  std::erase(path, ']');
  std::vector<std::string> steps(1);
  for (const char letter : path) {
    if (letter == '.' || letter == '[') {
      steps.emplace_back();
    } else {
      steps.back() += letter;
    }
  }
  return steps;
}

void assign(std::string_view assignment, std::span<const std::string> steps, const TreePlace& place) {
  const Origin origin{std::string(assignment_origin)};
  const std::string& step = steps.front();
  const bool is_last = steps.size() == 1;
  if (place.json.is_array()) {
    const std::size_t index = number_in<std::size_t>(step).value_or(place.json.size());
    if (index >= place.json.size())
      refuse_assignment(assignment, fmt::format(R"(expected an index into a list of {}, from 0; found "{}")",
                                                place.json.size(), step));
    if (!is_last) return assign(assignment, steps.subspan(1), {place.json[index], place.origins_of(step), place.keys});
    place.origins = {origin};
    place.json[index] = value_of(assignment);
    if (place.json[index].is_null()) place.json.erase(index);
    return;
  }
  if (place.json.is_primitive() && !place.json.is_null() && !place.json.is_string() &&
      place.origins.origin.name == origin.name)
    refuse_assignment(assignment,
                      fmt::format("an earlier {} put a plain value where {} would go", assignment_origin, step));
  place.open(origin);
  if (!is_last) return assign(assignment, steps.subspan(1), place.member(step));
  place.json.erase(step);
  place.origins_of(step) = {origin};
  // A null under a key that is not declared stays, so that the reader can refuse a misspelling.
  if (Json value = value_of(assignment); !value.is_null() || place.declared(step) == nullptr)
    place.json[step] = std::move(value);
}

void collect_file_keys(const KeyGroup& group, std::vector<std::string>& paths) {
  for (const KeyBase* key : group.members()) {
    if (key->group() != nullptr) collect_file_keys(*key->group(), paths);
    if (!key->rule().may_name_file) continue;
    paths.push_back(key->path());
    if (key->name() == group.shorthand()) paths.push_back(group.path());
  }
}

/// Returns the values that name an existing file or folder, each with its key's dotted path.
std::vector<std::pair<std::string, Value>> file_references(const Settings& settings) {
  std::vector<std::string> paths;
  collect_file_keys(settings.keys(), paths);
  std::vector<std::pair<std::string, Value>> references;
  for (const std::string& path : paths) {
    const std::optional<Value> value = settings.stated(path);
    if (value && value->is_text() && settings.files().exists(value->file_path())) references.emplace_back(path, *value);
  }
  return references;
}

void lay_over(const Json& above, const Origins& origins, const TreePlace& below) {
  for (auto entry = above.begin(); entry != above.end(); ++entry) {
    if (entry->is_null() && !below.keeps_nulls()) continue;
    const auto found = origins.members.find(entry.key());
    const Origins own = found != origins.members.end() ? found->second : Origins{origins.origin};
    const TreePlace member = below.member(entry.key());
    if (entry->is_object()) {
      member.open(own.origin);
      lay_over(*entry, own, member);
    } else {
      member.json = *entry;
      member.origins = own;
    }
  }
}

}  // namespace

Settings::Settings(Value document, const KeyGroup& keys, const Files& files)
    : root_(std::move(document)), keys_(&keys), files_(&files) {
  if (!root_.is_object()) root_.fail_expecting("an object in braces");
}

Settings Settings::with(const std::vector<std::string>& assignments) const {
  if (assignments.empty()) return *this;
  Json tree = root_.json();
  Origins origins = root_.origins();
  for (const std::string& assignment : assignments) {
    const std::string path = key_of(assignment);
    const std::vector<std::string> steps = steps_of(path);
    if (assignment.find('=') == std::string::npos || steps.size() > max_path_steps || std::ranges::count(steps, "") > 0)
      refuse_assignment(assignment, "expected path=value, such as cluster.nodes=4");
    // Unsetting a key that is absent must not create empty parent objects.
    if (keys_->find(path) != nullptr && value_of(assignment).is_null() &&
        !tree.contains(Json::json_pointer(pointer_to(path))))
      continue;
    assign(assignment, steps, {tree, origins, keys_});
  }
  return {Value::merged(std::move(tree), std::move(origins), root_.path()), *keys_, *files_};
}

Settings Settings::over(const Value& lower) const {
  Json tree = Settings(lower, *keys_, *files_).root_.json();
  Origins origins = lower.origins();
  for (const auto& entry : tree.items()) origins.members.try_emplace(entry.key(), Origins{origins.origin});
  origins.origin = root_.origin();
  lay_over(root_.json(), root_.origins(), {tree, origins, keys_});
  return {Value::merged(std::move(tree), std::move(origins), root_.path()), *keys_, *files_};
}

std::optional<Value> Settings::stated(std::string_view path) const {
  std::optional<Value> value = root_;
  while (value && !path.empty()) {
    const std::string_view key = path.substr(0, path.find('.'));
    value = value->is_object() ? value->member(key) : std::nullopt;
    path.remove_prefix(std::min(path.size(), key.size() + 1));
  }
  return value && !value->is_null() ? value : std::nullopt;
}

Json Settings::json(const std::optional<std::filesystem::path>& folder) const {
  Json document = Json::object();
  Origins unused;
  lay_over(root_.json(), {}, {document, unused, keys_});
  for (const auto& [path, reference] : file_references(*this)) {
    if (folder && std::filesystem::path(reference.text()).is_absolute()) continue;
    const std::filesystem::path whole = std::filesystem::absolute(reference.file_path());
    std::error_code error;
    document[Json::json_pointer(pointer_to(path))] =
        (folder ? std::filesystem::proximate(whole, std::filesystem::absolute(*folder / "."), error) : whole).string();
  }
  return document;
}

std::vector<std::string> Settings::named_files() const {
  std::vector<std::string> names;
  for (const auto& [path, reference] : file_references(*this)) {
    const std::filesystem::path file = reference.file_path();
    names.push_back((files_->kind_of(file) == Files::Kind::folder ? file / "config.json" : file).string());
  }
  return names;
}

std::string key_of(std::string_view assignment) {
  return std::string(trimmed(assignment.substr(0, assignment.find('='))));
}

Json value_of(std::string_view assignment) {
  const std::string_view text = trimmed(assignment.substr(assignment.find('=') + 1));
  if (text.starts_with('{') || text.starts_with('[')) return parse_json(std::string(text), assignment_origin);
  Json parsed = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return parsed.is_discarded() ? Json(text) : parsed;
}

Json leaves_of(const Json& document) {
  Json leaves = Json::object();
  for (auto entry = document.begin(); entry != document.end(); ++entry) {
    if (!entry->is_object()) {
      leaves[entry.key()] = *entry;
      continue;
    }
    const Json inner = leaves_of(*entry);
    for (auto leaf = inner.begin(); leaf != inner.end(); ++leaf)
      leaves[leaf.key() == "preset" ? entry.key() : entry.key() + '.' + leaf.key()] = *leaf;
  }
  return leaves;
}

std::string pointer_to(std::string_view path) {
  std::string pointer = fmt::format("/{}", path);
  std::ranges::replace(pointer, '.', '/');
  return pointer;
}

}  // namespace steptime::inline core
