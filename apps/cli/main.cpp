#include "apps/cli/command_line.hpp"

int main(int count, char** words) { return steptime::cli::run_program({words + 1, words + count}); }
