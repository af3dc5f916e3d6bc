// What the importers of other tools' configs share.
#pragma once

#include <set>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "core/value.hpp"

namespace steptime {

struct Translation {
  Json scenario = Json::object();
  /// What the files set that would change time or memory, and that is left out.
  std::vector<std::string> unmodelled;
  /// What was assumed, and which keys were passed over.
  std::vector<std::string> notes;
  /// DeepSpeed files that these name.
  std::vector<Value> references;
  /// A count of micro-batches that is left out, since the two sizes of batch imply it.
  std::optional<Value> implied_accumulation;

  void set(std::string_view path, const Json& value);
  /// Null if it is not set.
  Json get(std::string_view path) const;
};

/// One object of another tool's config. A value that is null or "auto" counts as absent.
class ForeignKeys {
 public:
  /// A key may be written with or without `prefix`.
  ForeignKeys(std::optional<Value> object, Translation& translation, std::string prefix = {});

  std::optional<Value> find(std::string_view key);
  ForeignKeys inside(std::string_view key, std::string prefix = {}) {
    return {find(key), translation_, std::move(prefix)};
  }
  bool is_auto(std::string_view key) const;
  bool is_empty() const { return !object_ || object_->json().empty(); }
  /// Whether it is there, and is not false, zero, empty, "no" or "none".
  bool is_on(std::string_view key);

  // These copy it to a path of the scenario, if it is there. A count below `least` is passed over.
  void copy_count(std::string_view key, std::string_view path, Count least = 1);
  void copy_flag(std::string_view key, std::string_view path);

  /// Lists those that are on as not modelled.
  void leave_out(const Names& keys);
  void leave_out(const Value& value, std::string_view what = "is not modelled");
  /// Notes the keys that nothing has asked for.
  void note_the_rest();

 private:
  std::optional<Value> written(std::string_view key) const;

  std::optional<Value> object_;
  Translation& translation_;
  std::string prefix_;
  std::set<std::string, std::less<>> asked_;
};

}  // namespace steptime
