// CLI11 helpers for both `steptime` and `steptime-validate`.
#pragma once

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "apps/cli/common/console.hpp"

namespace steptime::cli {

/// Stops newer versions of CLI11 from rewrapping the examples in the footer.
template <class Formatter>
void keep_footer_as_written(Formatter& formatter) {
  if constexpr (requires { formatter.enable_footer_formatting(false); }) formatter.enable_footer_formatting(false);
}

/// Adds --set, each use of which becomes an assignment for scenario_settings.
inline void add_set_option(CLI::App& command, std::vector<std::string>& assignments) {
  command.add_option("--set", assignments, "Override one key of the scenario; null removes it")
      ->type_name("PATH=VALUE")
      ->allow_extra_args(false);
}

inline CLI::Option* add_list_option(CLI::App& command, const std::string& name, std::vector<std::string>& words,
                                    const std::string& help) {
  return command.add_option(name, words, help)->delimiter(',')->allow_extra_args(false);
}

/// Returns the --set assignment that --calibration FILE stands for.
inline std::string calibration_assignment(const std::string& file) { return "calibration=" + compact_text(Json(file)); }

/// Throws InputError on an unknown command or option, or a missing value. CLI11 would not suggest the nearest spelling,
/// and would take an option as the value of the option before it.
inline void refuse_unknown_words(CLI::App& program, const std::vector<std::string>& words) {
  const CLI::App* command = &program;
  if (!words.front().starts_with('-')) {
    Names names;
    for (const CLI::App* each : command->get_subcommands({})) names.push_back(each->get_name());
    if (std::ranges::find(names, words.front()) == names.end())
      throw InputError(unknown_name("command", words.front(), names));
    command = program.get_subcommand(words.front());
  }
  std::vector<std::string> flags;
  for (const CLI::Option* option : command->get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  const CLI::Option* previous = nullptr;
  for (const std::string& word : words) {
    if (word == "--") break;
    if (previous != nullptr && previous->get_items_expected_min() > 0 && word.starts_with("--"))
      throw InputError(fmt::format("{}: expected a value; found {}", previous->get_name(), word));
    previous = word.starts_with('-') ? command->get_option_no_throw(word) : nullptr;
    const std::string flag = word.substr(0, word.find('='));
    if (flag.starts_with("--") && std::ranges::find(flags, flag) == flags.end()) {
      throw InputError(unknown_name("option", flag, {flags.begin(), flags.end()}));
    }
  }
}

/// Returns a status if there is nothing more to do, as after --help. Throws InputError.
inline std::optional<ExitStatus> parse_words(CLI::App& program, const std::vector<std::string>& words,
                                             const Console& console) {
  if (words.empty()) {
    console.errors << program.help();
    return ExitStatus::bad_input;
  }
  refuse_unknown_words(program, words);
  try {
    program.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    program.exit(request, console.output, console.errors);
    return ExitStatus::answered;
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + "; see --help");
  }
  if (program.get_subcommands().empty()) throw InputError("expected a command; see --help");
  return std::nullopt;
}

}  // namespace steptime::cli
