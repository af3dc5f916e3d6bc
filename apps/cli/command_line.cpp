#include "apps/cli/command_line.hpp"

#include <iostream>

#include <unistd.h>

#include "apps/cli/commands.hpp"
#include "apps/cli/common/signals.hpp"

namespace steptime::cli {

int run_command_line(const std::vector<std::string>& words, const Console& console) {
  return exit_status_of(console, [&] { return CommandLine().run(words, console); });
}

int run_program(const std::vector<std::string>& words) {
  handle_signals();
  return run_command_line(words, {.input = std::nullopt,
                                  .output = std::cout,
                                  .errors = std::cerr,
                                  .speaker = "steptime",
                                  .is_terminal = isatty(STDERR_FILENO) == 1});
}

}  // namespace steptime::cli
