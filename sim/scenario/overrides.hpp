#pragma once

#include <string>
#include <vector>

#include "core/value.hpp"

namespace steptime {

/// The layers for read_scenario: the assignments, which messages call "--set", over what remains of the scenario.
///
/// An assignment is `path=value`, such as `cluster.nodes=4` or `faults[0].slowdown=3`. The value is JSON, or else text.
/// It replaces whatever was at the path, so `null` brings back the default.
std::vector<Value> with_overrides(const Value& scenario, const std::vector<std::string>& assignments);

// The two sides of `path=value`.
std::string key_of(std::string_view assignment);
Json value_of(std::string_view assignment);

}  // namespace steptime
