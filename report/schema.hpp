// Describes the scenario's declared keys, as a JSON Schema for editors and a reference page for people.
#pragma once

#include <string>

#include "core/json.hpp"
#include "core/keys.hpp"

namespace steptime::report {

Json scenario_schema();
/// Returns the JSON Schema of the values that one rule allows.
Json rule_schema(const KeyRule& rule);
/// Returns the text of docs/reference.md.
std::string scenario_reference();

}  // namespace steptime::report
