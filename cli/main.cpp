#include <iostream>

#include <unistd.h>

#include "cli/command_line.hpp"

int main(int count, char** words) {
  return steptime::run_command_line({words + 1, words + count},
                                    {std::cin, std::cout, std::cerr, "steptime", isatty(STDERR_FILENO) == 1});
}
