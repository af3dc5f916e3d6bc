// What the importers of other tools' configs share.
#pragma once

#include <functional>
#include <list>
#include <set>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "core/catalog.hpp"
#include "core/value.hpp"
#include "models/model.hpp"

namespace steptime::frameworks {

std::span<const PresetFile> framework_presets();
/// What is known of each tool's keys. A preset may be `like` another, as those of the tools built on Trainer are.
inline Catalog tool_catalog() { return {framework_presets(), "tools", "tool"}; }

/// Whether a value is not false, zero, empty, "no", "none" or an object that is not enabled.
bool is_turned_on(const Value& value);
bool mentions(const std::optional<Value>& value, std::string_view part);
/// Returns a list's elements, a lone value as a list of one, and nothing for no value.
std::vector<Value> listed(const std::optional<Value>& list);

struct Translation {
  Json scenario = Json::object();
  /// What the file sets that could change time or memory, and that the scenario leaves out.
  std::vector<std::string> not_modelled;
  /// What was assumed, and which harmless keys were passed over.
  std::vector<std::string> notes;
  /// The DeepSpeed files that the translated config names.
  std::vector<Value> references;
  /// The config's accumulation steps, if the scenario omits them as implied by the micro and global batch sizes.
  std::optional<Value> implied_accumulation;
  /// A message that the file turns no 16-bit format on. The job then runs in fp32, unless something else turns one on.
  std::optional<std::string> fp32_by_default;
  /// A message that samples are as long as the data makes them. It is dropped if their mean length is given.
  std::optional<std::string> lengths_vary;
  /// The format that the model is loaded in. Its weights stay so only if neither FSDP nor DeepSpeed casts them.
  std::optional<NumberFormat> loaded_format;

  // The caller sets the next two before the translation begins.
  /// A DeepSpeed file is imported along with this config.
  bool has_deepspeed = false;
  /// Returns the model that this scenario and the other files name, if it is at hand.
  std::function<std::optional<models::Model>(const Json& scenario)> find_model;

  std::optional<models::Model> model() const { return find_model(scenario); }
  void set(std::string_view path, const Json& value);
  /// Returns the scenario's value at a dotted path, or null if none is set.
  Json get(std::string_view path) const;
};

/// One object of another tool's config. A value that is null or "auto" counts as absent.
class ForeignKeys {
 public:
  /// The object's keys may be written with or without `prefix`.
  ForeignKeys(std::optional<Value> object, Translation& translation, std::string prefix = {});

  std::optional<Value> find(std::string_view key);
  /// Returns the first of `keys` that is present, and marks all as read.
  std::optional<Value> find_any(const Names& keys);
  /// Returns a count from `min`, or `otherwise` if the key is absent.
  Count count(std::string_view key, Count otherwise, Count min = 0);
  /// Returns the value's spelling, or `otherwise` if the key is absent.
  std::string word(std::string_view key, std::string_view otherwise = {});
  /// The object under `key`, whose own keys may be written with or without `prefix`.
  ForeignKeys& inside(std::string_view key, std::string prefix = {});
  bool is_auto(std::string_view key) const;
  bool is_on(std::string_view key);
  bool is_off(std::string_view key) { return find(key) && !is_on(key); }
  /// Marks all of `keys` as read, even those after the first that is on.
  bool is_any_on(const Names& keys);

  // These two copy a key's value, if it is present, to a path of the scenario. A count below `min` is ignored.
  void copy_count(std::string_view key, std::string_view path, Count min = 1);
  void copy_flag(std::string_view key, std::string_view path);

  /// Marks keys as read that have no effect given the rest of this config, such as LoRA's without an adapter.
  void mark_harmless(const Names& keys);
  void mark_not_modelled(const Value& value, std::string_view what = "is not modelled");
  /// Reports each of `keys` that is turned off as not modelled.
  void expect_on(const Names& keys);
  /// Classifies the keys that nothing has read, here and in nested objects. Keys that the tool's preset lists as
  /// `harmless`, or as `harmless_when_off` while they are off, get a note. All others are reported as not modelled.
  /// With `is_dump`, the tool itself printed every key that it has, and only those in `harmless_when_off` are reported.
  void classify_unread_keys(std::string_view tool, bool is_dump = false);

 private:
  std::optional<Value> written(std::string_view key) const;
  void classify_unread_keys(const std::vector<Value>& presets, const std::string& path, bool is_dump,
                            std::vector<std::string>& harmless);

  std::optional<Value> object_;
  Translation& translation_;
  std::string key_;
  std::string prefix_;
  std::set<std::string, std::less<>> asked_;
  std::list<ForeignKeys> inner_;
};

}  // namespace steptime::frameworks
