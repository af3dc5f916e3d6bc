#include "core/catalog.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace steptime::inline core {

Catalog::Catalog(std::span<const PresetFile> files, std::string_view folder, std::string_view what) : what_(what) {
  for (const PresetFile& file : files) {
    if (file.path.substr(0, file.path.find('/')) != folder) continue;
    names_.push_back(file.path.substr(folder.size() + 1));
    texts_.push_back(file.text);
  }
}

std::optional<std::string_view> Catalog::find(std::string_view name) const {
  for (const std::string_view candidate : names_) {
    if (same_name(name, candidate)) return candidate;
  }
  return std::nullopt;
}

std::string Catalog::name_of(const Value& name) const {
  return std::string(names_[name.located([&] { return index_of_name(what_, name.spelling(), names_); })]);
}

Value Catalog::load(std::string_view name) const {
  const std::size_t index = index_of_name(what_, name, names_);
  return {Json::parse(texts_[index]), {fmt::format("{} {}", what_, names_[index]), {}, true}};
}

std::vector<Value> Catalog::load_lineage(std::string_view name) const {
  return lineage(load(name), [this](const std::string& other) { return load(other); });
}

std::vector<Value> lineage(const Value& first, const std::function<Value(const std::string&)>& find) {
  std::vector<Value> all{first};
  while (const std::optional<Value> like = all.back().member("like")) all.push_back(find(like->text()));
  return all;
}

}  // namespace steptime::inline core
