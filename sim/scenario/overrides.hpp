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

/// One object that means what the layers do, with the paths in it starting from `folder`, or else absolute.
Json flatten(const std::vector<Value>& layers, const std::optional<std::filesystem::path>& folder = ".");
/// For a scenario that may well name the calibration which is about to be made.
Value without_calibration(const Value& scenario);

/// Every value that is no object, under its path. A preset's name goes under its object's.
Json leaves_of(const Json& scenario);
// The two sides of `path=value`.
std::string key_of(std::string_view assignment);
Json value_of(std::string_view assignment);

/// "cluster.nodes" as the JSON pointer "/cluster/nodes".
std::string pointer_to(std::string_view path);
/// What the topmost layer that has anything at this path has there.
std::optional<Value> stated_in(const std::vector<Value>& layers, std::string_view path);
inline bool any_states(const std::vector<Value>& layers, std::string_view path) {
  return stated_in(layers, path).has_value();
}
/// Whether they name a GPU, or a system that has one.
bool names_gpu(const std::vector<Value>& layers);

}  // namespace steptime
