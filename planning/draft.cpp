#include "planning/draft.hpp"

#include <nlohmann/json.hpp>

#include "sim/scenario/layers.hpp"
#include "sim/scenario/overrides.hpp"

namespace steptime {

Draft Draft::with(const std::vector<std::string>& changes) const {
  Draft changed = *this;
  changed.assignments_.insert(changed.assignments_.end(), changes.begin(), changes.end());
  return changed;
}

std::vector<Value> Draft::layers() const { return with_overrides(document_, assignments_); }

std::optional<Value> Draft::stated(std::string_view path) const { return stated_in(layers(), path); }

Scenario Draft::read() const {
  Reading reading;
  return read(reading);
}

}  // namespace steptime
