// What the user wrote, as one tree in which each value knows its origin: a file, --set, or something that was assumed.
//
// Trees merge by one rule. Objects merge key by key, and any other value hides what lies below it. A bare name that
// meets an object is first written out as its KeyGroup says. Null is the same as a missing key, except in an open
// object.
#pragma once

#include "core/keys.hpp"

namespace steptime::inline core {

class Settings {
 public:
  /// Keeps references to `keys` and `files`. Throws InputError unless the document is an object.
  Settings(Value document, const KeyGroup& keys, const Files& files);

  /// Each assignment is `path=value`, such as `cluster.nodes=4` or `faults[0].slowdown=3`. The value is JSON, or else
  /// text. It replaces whatever was at the path, so `null` brings back the default. Throws InputError.
  Settings with(const std::vector<std::string>& assignments) const;
  /// Returns these settings, with the keys that they lack filled in from `lower`.
  Settings over(const Value& lower) const;

  const Value& root() const { return root_; }
  const KeyGroup& keys() const { return *keys_; }
  const Files& files() const { return *files_; }
  /// Returns the value that was written at a dotted path, if there is one.
  std::optional<Value> stated(std::string_view path) const;
  std::optional<Value> stated(const KeyBase& key) const { return stated(key.path()); }

  /// Returns the tree as one document. File paths are made relative to `folder`, or absolute if there is no folder.
  Json json(const std::optional<std::filesystem::path>& folder = ".") const;
  /// The files that the settings name and that exist, such as a model's config.
  std::vector<std::string> named_files() const;

 private:
  Value root_;
  const KeyGroup* keys_;
  const Files* files_;
};

/// The origin that messages show for an assignment.
inline constexpr std::string_view assignment_origin = "--set";

// These return the two sides of `path=value`.
std::string key_of(std::string_view assignment);
Json value_of(std::string_view assignment);

/// Flattens a document into its non-object values, keyed by dotted path. A preset's name goes under the path of the
/// object that holds it.
Json leaves_of(const Json& document);
/// Turns a dotted path such as "cluster.nodes" into the JSON pointer "/cluster/nodes".
std::string pointer_to(std::string_view path);

}  // namespace steptime::inline core
