// The scenario's declared keys, for editors and for people.
#pragma once

#include <string>

#include "core/json.hpp"

namespace steptime::report {

Json scenario_schema();
/// The text of docs/reference.md.
std::string scenario_reference();

}  // namespace steptime::report
