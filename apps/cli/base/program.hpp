// Runs a command line that is made of some families of commands.
#pragma once

#include <string>
#include <vector>

namespace steptime::cli {

class CommandLine;
struct Console;
using CommandFamily = void(CommandLine&);

// Each family has a file of its own.
CommandFamily add_scenario_commands;
CommandFamily add_planning_commands;
CommandFamily add_import_commands;
CommandFamily add_measurement_commands;
CommandFamily add_pytorch_commands;
CommandFamily add_lesson_command;
CommandFamily add_catalog_commands;

/// Returns the exit status. `words` are the arguments after the program's name.
int run_commands(const std::vector<CommandFamily*>& families, const std::vector<std::string>& words,
                 const Console& console);
/// Calls `run_commands` on the process's own streams, and installs the signal handlers.
int run_process(const std::vector<CommandFamily*>& families, const std::vector<std::string>& words);

}  // namespace steptime::cli
