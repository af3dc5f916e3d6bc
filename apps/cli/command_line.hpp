#pragma once

#include "apps/cli/common/console.hpp"

namespace steptime::cli {

/// The whole `steptime` program. `words` leave out its name. Returns the exit status.
int run_command_line(const std::vector<std::string>& words, const Console& console);
/// The same on the process's own streams and signals.
int run_program(const std::vector<std::string>& words);

}  // namespace steptime::cli
