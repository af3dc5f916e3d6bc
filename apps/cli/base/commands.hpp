// The commands of `steptime`. Each is a function that describes its options, beside the one that does its work.
#pragma once

#include "apps/cli/base/arguments.hpp"
#include "apps/cli/base/program.hpp"
#include "apps/cli/common/parsing.hpp"

namespace steptime::cli {

class CommandLine {
 public:
  using Action = ExitStatus (*)(const Arguments&, const Console&);

  explicit CommandLine(const std::vector<CommandFamily*>& families);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;

  /// Returns the struct that the options fill in.
  Arguments& arguments() { return arguments_; }
  /// Adds a subcommand, whose help ends with `examples`.
  CLI::App& add_command(const std::string& name, const std::string& description, Action action,
                        const std::string& examples);
  /// Makes a command take all that follows -- as its `words`.
  void pass_words_to(const CLI::App& command) { takes_words_ = command.get_name(); }
  ExitStatus run(const std::vector<std::string>& words, const Console& console);

 private:
  CLI::App program_{"Predicts the step time and memory of distributed training, and says why.", "steptime"};
  Arguments arguments_;
  std::string takes_words_;
  Action action_ = nullptr;
};

// Options that several families of commands share.
void add_assignments(CLI::App& command, Arguments& arguments);
void add_html(CLI::App& command, Arguments& arguments);
void add_output(CLI::App& command, Arguments& arguments, report::FileKind kind, const std::string& description);
void add_threads(CLI::App& command, Arguments& arguments);
void add_scenario_file(CLI::App& command, Arguments& arguments);

}  // namespace steptime::cli
