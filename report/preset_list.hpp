#pragma once

#include <string>
#include <string_view>

#include "core/report.hpp"
#include "core/spelling.hpp"

namespace steptime::report {

/// An empty `kind` gives the names of every kind; one kind comes with descriptions. Throws InputError on an unknown
/// kind.
Report presets_report(std::string_view kind);

}  // namespace steptime::report
