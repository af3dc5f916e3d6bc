// A Hugging Face config, seen through the description of its family.
//
// A family's `settings` give each field of the architecture either a fixed value or {"key", "default"}: where the
// config holds it, and what Transformers assumes otherwise. A family may be `like` another, and may have `variants`
// that override it `when` the config has any of some sets of values.
#pragma once

#include "core/section.hpp"
#include "models/keys.hpp"
#include "models/transformer.hpp"

namespace steptime::models {

inline constexpr Count max_dimension = 10'000'000;

std::span<const PresetFile> model_presets();
class FamilyConfig {
 public:
  /// `outer` is the config around a vision tower's, which holds the keys of settings that are marked "outer".
  FamilyConfig(Section& config, std::string_view family_name, Section* outer = nullptr);

  Section& config() { return config_; }
  Value family(std::string_view key) { return family_.require(key); }

  /// Returns nothing if the family lacks the setting, or if its value is null.
  std::optional<Value> find(std::string_view setting);
  Value get(std::string_view setting);
  Count size(std::string_view setting, Count max = max_dimension) { return get(setting).integer(1, max); }
  Count size_or(std::string_view setting, Count otherwise);
  /// Works like size_or, but allows zero.
  Count count_or(std::string_view setting, Count otherwise);
  bool flag(std::string_view setting);
  bool has_dropout(std::string_view setting);

  /// Returns the family's head for the class that `architectures` names, or else the family's first head.
  Value head();
  Count labels();
  /// Returns the family's module names, except for the roles in its `without` list.
  ModuleNames modules();

 private:
  std::optional<Value> look_up(const Value& rule);

  Section& config_;
  Section* outer_;
  Section family_;
  Section settings_;
};

}  // namespace steptime::models
