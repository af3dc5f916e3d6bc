// A scenario as it was written, and the changes made to it since.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace steptime {

class Draft {
 public:
  explicit Draft(Value document, std::vector<std::string> assignments = {})
      : document_(std::move(document)), assignments_(std::move(assignments)) {}

  /// Each change is `path=value`.
  Draft with(const std::vector<std::string>& changes) const;
  std::vector<Value> layers() const;
  /// What the user wrote at this path, if anything.
  std::optional<Value> stated(std::string_view path) const;

  // These throw InputError.
  Scenario read(Reading& reading) const { return read_scenario(layers(), reading); }
  Scenario read() const;

 private:
  Value document_;
  std::vector<std::string> assignments_;
};

}  // namespace steptime
