#include "apps/cli/command_line.hpp"

int main(int count, char** words) { return steptime::run_program({words + 1, words + count}); }
