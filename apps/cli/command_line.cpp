#include "apps/cli/command_line.hpp"

#include "apps/cli/base/program.hpp"

namespace steptime::cli {
namespace {

std::vector<CommandFamily*> all_families() {
  return {add_scenario_commands, add_planning_commands, add_import_commands, add_measurement_commands,
          add_pytorch_commands,  add_lesson_command,    add_catalog_commands};
}

}  // namespace

int run_command_line(const std::vector<std::string>& words, const Console& console) {
  return run_commands(all_families(), words, console);
}

int run_program(const std::vector<std::string>& words) { return run_process(all_families(), words); }

}  // namespace steptime::cli
