// A reader's view of one object: what the user wrote, over the presets that the reader puts beneath it.
//
// The topmost layer that has a key supplies it. Nested objects merge; a name in place of an object stands for
// {"preset": name} and hides the layers below. Every value read is recorded, which yields the resolved scenario and
// the keys that had no effect, with no second list to keep in step with the readers.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/catalog.hpp"
#include "core/settings.hpp"

namespace steptime::inline core {

class Section {
 public:
  using Default = std::variant<bool, Count, double, std::string>;

  /// Views the root object of the settings. Its keys are not checked until check_keys is called.
  explicit Section(const Settings& settings);
  /// Views presets, or a format that names no files. `layers` are objects, topmost first.
  explicit Section(const std::vector<Value>& layers);

  /// Returns the object under a declared key, which may be absent. Throws InputError if the user wrote an unknown key
  /// in the object.
  Section section(const KeyGroup& keys);
  /// Returns one entry of a list as a section. Throws InputError if the user wrote an unknown key in the entry.
  Section entry(const KeyGroup& keys, const Value& object) const;
  /// Returns the object under any key, without checking its keys. If `shorthand` is given, a string in place of the
  /// object is the value of that member.
  Section section(std::string_view key, std::string_view shorthand = {});
  const Files& files() const { return *files_; }
  /// Adds a layer below the others.
  void inherit(const Value& object);
  /// Inherits the named preset, records its name under `key`, and returns the name as the catalog spells it.
  std::string inherit_preset(const Catalog& catalog, const Value& name, std::string_view key = "preset");
  /// From here on the resolved scenario leaves out what presets supply, and so follows later corrections to them.
  void record_only_overrides() { records_presets_ = false; }
  /// From here on null is a value, as it is in a Hugging Face config, and not the same as a missing key.
  void keep_nulls() { keeps_nulls_ = true; }
  /// Throws InputError, with the nearest spelling, if the user wrote a key that is not among `keys`.
  void allow_only(const Names& keys) const;
  /// Throws InputError if the user wrote a key that is not declared for this object.
  void check_keys() const;

  /// Reads a declared key, or else its default. Throws InputError if it has neither a value nor a default.
  Value get(const KeyBase& key);
  template <class Type>
  Type read(const Key<Type>& key) {
    return key.parse(get(key));
  }
  /// Reads a key whose default the reader works out.
  template <class Type>
  Type read(const Key<Type>& key, const Default& otherwise) {
    return key.parse(get(key, otherwise));
  }
  template <class Type>
  std::optional<Type> read_optional(const Key<Type>& key) {
    const std::optional<Value> value = find(key);
    return value ? std::optional(key.parse(*value)) : std::nullopt;
  }

  /// Returns a key's value without marking the key as read or recording it.
  std::optional<Value> peek(std::string_view key) const;
  /// Whether the user wrote the key, rather than a preset.
  bool stated(std::string_view key) const;

  std::optional<Value> find(std::string_view key);
  /// Reads a key but leaves it out of the resolved scenario, where other values already reflect it.
  std::optional<Value> take(std::string_view key);
  Value get(std::string_view key, const Default& otherwise);
  /// Throws InputError, which shows `example`, if the key is missing.
  Value require(std::string_view key, std::string_view example = {});
  /// Records `value` under `key` in the resolved scenario, whatever the layers say.
  Value resolve(std::string_view key, const Default& value);

  /// The members that the user wrote and that nothing has read.
  std::vector<std::pair<std::string, Value>> unread() const;
  /// Returns the layers as one object.
  Json merged() const;
  /// The keys that readers asked for.
  Names asked() const { return {asked_.begin(), asked_.end()}; }
  /// Adds the warning "has no effect REASON" for each unread key.
  void warn_of_unread(std::string_view reason);
  /// Takes one key that has no effect, and warns of it with its own reason if it is given.
  void warn_of_idle(std::string_view key, std::string_view reason);
  void warn(Diagnostic warning);
  [[noreturn]] void fail(std::string_view message) const;

  // The resolved scenario and the warnings are shared by a section and all sections made from it.
  Json resolved() const;
  const std::vector<Diagnostic>& warnings() const;

 private:
  struct Record;

  std::vector<std::pair<std::string, Value>> stated_members() const;
  Value record(std::string_view key, Value value);

  std::vector<Value> layers_;
  const KeyGroup* keys_ = nullptr;
  const Files* files_ = nullptr;
  std::string shorthand_;
  Value place_;  ///< The place that a message about a missing key points to.
  std::vector<std::string> path_;
  std::set<std::string, std::less<>> asked_;
  bool records_presets_ = true;
  bool keeps_nulls_ = false;
  std::shared_ptr<Record> record_;
};

}  // namespace steptime::inline core
