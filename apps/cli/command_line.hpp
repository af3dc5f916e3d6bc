#pragma once

#include "apps/cli/common/console.hpp"

namespace steptime::cli {

/// Runs the whole `steptime` program, and returns its exit status. `words` are the arguments after the program's name.
int run_command_line(const std::vector<std::string>& words, const Console& console);
/// Calls `run_command_line` on the process's own streams, and installs the signal handlers.
int run_program(const std::vector<std::string>& words);

}  // namespace steptime::cli
