// An object of settings, seen through layers: the command line over the file, over presets.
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
#include "core/value.hpp"

namespace steptime {

class Section {
 public:
  using Default = std::variant<bool, Count, double, std::string>;

  /// `layers` are objects, topmost first.
  explicit Section(const std::vector<Value>& layers);

  /// The object under `key`, which may be absent. Text in its place is the value of `shorthand`, if that is given.
  Section section(std::string_view key, std::string_view shorthand = {});
  /// Adds a layer below the others.
  void inherit(const Value& object);
  /// Inherits the named preset, records its name under `key`, and returns the name as the catalog spells it.
  std::string inherit_preset(const Catalog& catalog, const Value& name, std::string_view key = "preset");
  /// From here on the resolved form leaves out what presets supply, and so follows later corrections to them.
  void record_only_overrides() { records_presets_ = false; }
  /// From here on null is a value, as it is in a Hugging Face config, and not the same as a missing key.
  void keep_nulls() { keeps_nulls_ = true; }
  /// Throws InputError, with the nearest spelling, if the user wrote any other key.
  void allow_only(const Names& keys) const;

  /// Looks without recording.
  std::optional<Value> peek(std::string_view key) const;
  /// Whether the user wrote the key, rather than a preset.
  bool stated(std::string_view key) const;

  std::optional<Value> find(std::string_view key);
  /// Reads a key that the resolved form leaves out, since it has been taken in.
  std::optional<Value> take(std::string_view key);
  Value get(std::string_view key, const Default& otherwise);
  bool flag(std::string_view key, bool otherwise) { return get(key, otherwise).boolean(); }
  /// Throws InputError, which shows `example`, if the key is missing.
  Value require(std::string_view key, std::string_view example = {});
  /// Sets what the resolved form says, whatever the layers say.
  Value resolve(std::string_view key, const Default& value);

  /// The members that the user wrote and that nothing has read.
  std::vector<std::pair<std::string, Value>> unread() const;
  /// The keys that readers asked for.
  Names asked() const { return {asked_.begin(), asked_.end()}; }
  /// Warns of each unread key that it "has no effect REASON".
  void warn_of_unread(std::string_view reason);
  void warn(std::string message);
  [[noreturn]] void fail(std::string_view message) const;

  // Shared by a section and all sections made from it.
  Json resolved() const;
  const std::vector<std::string>& warnings() const;

 private:
  struct Record;

  std::vector<std::pair<std::string, Value>> stated_members() const;
  Value record(std::string_view key, Value value);

  std::vector<Value> layers_;
  std::string shorthand_;
  Value place_;  ///< Where a missing key would go.
  std::vector<std::string> path_;
  std::set<std::string, std::less<>> asked_;
  bool records_presets_ = true;
  bool keeps_nulls_ = false;
  std::shared_ptr<Record> record_;
};

/// The object that a bare name under `key` stands for. Anything but a name is returned as it is.
Json in_full(std::string_view key, const Json& value);

}  // namespace steptime
