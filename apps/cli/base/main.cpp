// steptime-run has only the commands that simulate one scenario. `./dev run` builds it, in half the time of `steptime`.
#include "apps/cli/base/program.hpp"

int main(int count, char** words) {
  using namespace steptime::cli;
  return run_process({add_scenario_commands}, {words + 1, words + count});
}
