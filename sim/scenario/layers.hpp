// What a scenario's layers say, without reading it as a Scenario. They are listed topmost first.
#pragma once

#include <string>
#include <vector>

#include "core/value.hpp"

namespace steptime {

/// One object that means what the layers do, with the paths in it starting from `folder`, or else absolute.
Json flatten(const std::vector<Value>& layers, const std::optional<std::filesystem::path>& folder = ".");
/// For a scenario that may well name the calibration which is about to be made.
Value without_calibration(const Value& scenario);

/// Every value that is no object, under its path. A preset's name goes under its object's.
Json leaves_of(const Json& scenario);

/// "cluster.nodes" as the JSON pointer "/cluster/nodes".
std::string pointer_to(std::string_view path);
/// What the topmost layer that has anything at this path has there.
std::optional<Value> stated_in(const std::vector<Value>& layers, std::string_view path);
inline bool any_states(const std::vector<Value>& layers, std::string_view path) {
  return stated_in(layers, path).has_value();
}
/// Whether they name a GPU, or a system that has one.
bool names_gpu(const std::vector<Value>& layers);
/// The model's config, the cluster's file and so on, where they exist.
std::vector<std::string> files_named_in(const std::vector<Value>& layers);

}  // namespace steptime
