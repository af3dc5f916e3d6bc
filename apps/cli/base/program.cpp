#include "apps/cli/base/program.hpp"

#include <iostream>

#include <unistd.h>

#include "apps/cli/base/commands.hpp"
#include "apps/cli/common/signals.hpp"

namespace steptime::cli {

int run_commands(const std::vector<CommandFamily*>& families, const std::vector<std::string>& words,
                 const Console& console) {
  return exit_status_of(console, [&] { return CommandLine(families).run(words, console); });
}

int run_process(const std::vector<CommandFamily*>& families, const std::vector<std::string>& words) {
  handle_signals();
  return run_commands(families, words,
                      {.input = std::nullopt,
                       .output = std::cout,
                       .errors = std::cerr,
                       .speaker = "steptime",
                       .is_terminal = isatty(STDERR_FILENO) == 1,
                       .is_interactive = isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1});
}

}  // namespace steptime::cli
