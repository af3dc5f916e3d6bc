#include "planning/draft.hpp"

#include <nlohmann/json.hpp>

#include "sim/scenario/overrides.hpp"

namespace steptime {

Draft Draft::with(const std::vector<std::string>& changes) const {
  Draft changed = *this;
  changed.assignments_.insert(changed.assignments_.end(), changes.begin(), changes.end());
  return changed;
}

std::vector<Value> Draft::layers() const { return with_overrides(document_, assignments_); }

std::optional<Value> Draft::stated(std::string_view path) const {
  for (const Value& layer : layers()) {
    std::optional<Value> value = layer;
    for (std::string_view rest = path; value && !rest.empty();) {
      const std::string_view key = rest.substr(0, rest.find('.'));
      value = value->is_object() ? value->member(key) : std::nullopt;
      rest.remove_prefix(std::min(rest.size(), key.size() + 1));
    }
    if (value && !value->is_null()) return value;
  }
  return std::nullopt;
}

Scenario Draft::read() const {
  Reading reading;
  return read(reading);
}

}  // namespace steptime
