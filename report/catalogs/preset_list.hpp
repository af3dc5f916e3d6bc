#pragma once

#include <string>
#include <string_view>

#include "core/report.hpp"
#include "core/spelling.hpp"

namespace steptime::report {

/// Lists the presets of one kind with their descriptions. If `kind` is empty, the text lists only the names, for every
/// kind. Throws InputError on an unknown kind.
Report presets_report(std::string_view kind);

}  // namespace steptime::report
