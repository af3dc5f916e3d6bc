#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/preset_file.hpp"
#include "core/value.hpp"

namespace steptime::inline core {

/// The presets of one kind, such as GPUs or models.
class Catalog {
 public:
  /// `what` is the singular noun that messages use.
  Catalog(std::span<const PresetFile> files, std::string_view folder, std::string_view what);

  const Names& names() const { return names_; }
  /// Returns the catalog's own spelling of `name`, or nothing if it has no such preset.
  std::optional<std::string_view> find(std::string_view name) const;
  /// Returns the catalog's spelling of a name from a scenario. Throws InputError, with the nearest spelling, if the
  /// name is unknown.
  std::string name_of(const Value& name) const;
  Value load(std::string_view name) const;
  /// Returns the preset, followed by the presets that it inherits from through `like`.
  std::vector<Value> load_lineage(std::string_view name) const;
  std::string_view text(std::string_view name) const { return texts_[index_of_name(what_, name, names_)]; }

 private:
  std::string_view what_;
  Names names_;
  std::vector<std::string_view> texts_;
};

/// Returns `first`, then the entry that its `like` key names, and so on. `find` looks an entry up by its name.
std::vector<Value> lineage(const Value& first, const std::function<Value(const std::string&)>& find);

}  // namespace steptime::inline core
