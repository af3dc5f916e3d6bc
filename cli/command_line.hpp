#pragma once

#include "cli/commands.hpp"

namespace steptime {

/// The whole `steptime` program. `words` leave out its name. Returns the exit status.
int run_command_line(const std::vector<std::string>& words, const Console& console);

}  // namespace steptime
