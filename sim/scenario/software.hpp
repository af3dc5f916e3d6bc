// The program that trains, such as Transformers' Trainer or Megatron-LM.
//
// Its preset supplies that program's defaults for `parallel` and `training`, and lists under `cannot` the features that
// it lacks. `frameworks` lists the frameworks that it runs on, each with any further defaults and limits that hold
// under that framework. A preset may be `like` another. A framework's own preset has the same keys, and lies beneath.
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
  /// Returns the frameworks that the software runs on, its default first.
  std::vector<std::string> frameworks() const;
  /// Returns every value that the presets have under `key`, the most specific first. `framework` is empty until a
  /// framework has been chosen.
  std::vector<Value> entries(std::string_view key, std::string_view framework = {}) const;

 private:
  std::string name_;
  /// The software's own preset, and then the presets that it inherits through `like`.
  std::vector<Value> presets_;
};

/// Something in a scenario that its software or its framework cannot run. It is still predicted, to show what it would
/// gain.
struct Refusal {
  /// The scenario's key that asks for the missing feature.
  std::string key;
  std::string reason;

  bool operator==(const Refusal&) const = default;
};

std::vector<Refusal> find_refusals(const Scenario& scenario, const Value& framework_preset);

}  // namespace steptime::sim
