#include "apps/cli/base/commands.hpp"

namespace steptime::cli {
namespace {

void add_force(CLI::App& command, Arguments& arguments) {
  if (command.get_option_no_throw("--force") == nullptr)
    command.add_flag("--force", arguments.force, "Let an output replace a file of another kind");
}

}  // namespace

CommandLine::CommandLine(const std::vector<CommandFamily*>& families) {
  program_.set_version_flag("--version", "steptime " STEPTIME_VERSION);
  program_.require_subcommand(0, 1);
  keep_footer_as_written(*program_.get_formatter());
  program_.footer(R"(Examples:
  steptime run scenarios/llama-3-8b-fsdp.json
  steptime run --help

Exit status: 0 for an answer (also "does not fit"), 2 for bad input, 3 if the job hangs, 4 if `check`
is over its tolerance, 1 for anything else.)");
  for (const auto add_family : families) add_family(*this);
}

CLI::App& CommandLine::add_command(const std::string& name, const std::string& description, Action action,
                                   const std::string& examples) {
  CLI::App& command = *program_.add_subcommand(name, description);
  command.add_flag("--json", arguments_.json, "Print JSON");
  command.footer("Examples:" + examples);
  command.callback([this, action] { action_ = action; });
  return command;
}

ExitStatus CommandLine::run(const std::vector<std::string>& words, const Console& console) {
  const auto divider = !words.empty() && words.front() == takes_words_ ? std::ranges::find(words, "--") : words.end();
  if (divider != words.end()) arguments_.words.assign(divider + 1, words.end());
  if (const std::optional<ExitStatus> status = parse_words(program_, {words.begin(), divider}, console)) return *status;
  if (!arguments_.calibration.empty()) arguments_.assignments.push_back(calibration_assignment(arguments_.calibration));
  return action_(arguments_, console);
}

void add_assignments(CLI::App& command, Arguments& arguments) {
  add_set_option(command, arguments.assignments);
  command.add_option("--calibration", arguments.calibration, "Use the constants that `calibrate` wrote to this file")
      ->type_name("FILE");
}

void add_html(CLI::App& command, Arguments& arguments) {
  command.add_option("--html", arguments.html, "Also write a page with pictures, which works offline")
      ->type_name("FILE");
  add_force(command, arguments);
}

void add_output(CLI::App& command, Arguments& arguments, report::FileKind kind, const std::string& description) {
  command.add_option("-o,--output", arguments.output, description)->type_name("FILE");
  command.preparse_callback([&arguments, kind](std::size_t /*words*/) { arguments.output_kind = kind; });
  add_force(command, arguments);
}

void add_threads(CLI::App& command, Arguments& arguments) {
  command.add_option("-j,--threads", arguments.threads, "By default, one for each core")
      ->type_name("COUNT")
      ->check(CLI::Range(1, 1024).description(""));
}

void add_scenario_file(CLI::App& command, Arguments& arguments) {
  command.add_option("scenario", arguments.subject, "A JSON file, or - for standard input")
      ->type_name("FILE")
      ->required();
  add_assignments(command, arguments);
}

}  // namespace steptime::cli
