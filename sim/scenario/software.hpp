// The program that trains, such as Transformers' Trainer or Megatron-LM.
//
// Its preset supplies that program's defaults for `parallel` and `training`, and lists under `cannot` the features that
// it lacks. `frameworks` has those that it runs, each with any further defaults and limits that hold under it. A preset
// may be `like` another. A framework's own preset has the same keys, and lies beneath.
#pragma once

#include <string>
#include <vector>

#include "core/section.hpp"

namespace steptime::sim {

struct Scenario;

class Software {
 public:
  Software() = default;
  /// Reads `software`, whose default follows `parallel.framework`.
  explicit Software(Section& scenario);

  const std::string& name() const { return name_; }
  /// The frameworks that it runs, its usual one first.
  std::vector<std::string> frameworks() const;
  /// All that the presets have under `key`, the most particular first. `framework` is empty before one is chosen.
  std::vector<Value> entries(std::string_view key, std::string_view framework = {}) const;

 private:
  std::string name_;
  /// Its own preset, and then those that it is like.
  std::vector<Value> presets_;
};

/// Something in a scenario that its software or its framework cannot run. It is still predicted, to show what it would
/// gain.
struct Refusal {
  /// The scenario's key that asks for it.
  std::string key;
  std::string reason;

  bool operator==(const Refusal&) const = default;
};

std::vector<Refusal> find_refusals(const Scenario& scenario, const Value& framework_preset);

}  // namespace steptime::sim
