// `calibrate` and `check`, which read measurements.
#include <ostream>

#include <nlohmann/json.hpp>

#include "apps/cli/base/commands.hpp"
#include "apps/cli/base/outputs.hpp"
#include "apps/cli/common/option_values.hpp"
#include "core/file_writing.hpp"
#include "report/measurements/measurement_report.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::cli {
namespace {

report::MeasurementFiles read_measurements(const Arguments& arguments, const Console& console) {
  std::optional<Value> site;
  if (!arguments.subject.empty()) site = console.load(arguments.subject);
  std::vector<NamedText> files;
  std::set<std::string> found;
  for (const std::string& file : arguments.files) {
    if (std::error_code error; !std::filesystem::is_directory(file, error)) {
      files.push_back(console.read(file, max_measurement_file_size));
      continue;
    }
    for (const auto& entry : std::filesystem::recursive_directory_iterator(file)) {
      if (entry.is_regular_file() && !entry.path().filename().string().starts_with('.'))
        found.insert(entry.path().string());
    }
  }
  for (const std::string& file : found) files.push_back(console.read(file, max_measurement_file_size));
  return {.files = std::move(files), .site = site, .assignments = arguments.assignments, .found = found};
}

ExitStatus calibrate_command(const Arguments& arguments, const Console& console) {
  prepare_outputs(arguments);
  const Report report = report::answer(report::CalibrateRequest{read_measurements(arguments, console), arguments.files},
                                       TerminalCaller(arguments, console));
  if (!arguments.output.empty()) console.write(arguments.output, report.attachment);
  std::ostream& stream = arguments.output == "-" ? console.errors : console.output;
  stream << rendered(arguments, report);
  if (arguments.output.empty()) console.say("note: nothing was saved; add -o FILE");
  return ExitStatus::answered;
}

ExitStatus check_command(const Arguments& arguments, const Console& console) {
  prepare_outputs(arguments);
  std::optional<double> tolerance;
  if (arguments.tolerance) tolerance = read_percentage("--tolerance", *arguments.tolerance);
  return deliver(arguments, console,
                 report::answer(report::CheckRequest{read_measurements(arguments, console), tolerance},
                                TerminalCaller(arguments, console)));
}

void add_measurements(CLI::App& command, Arguments& arguments) {
  command
      .add_option("files", arguments.files,
                  "Measurement lines, kernel tables, nccl-tests logs, PyTorch profiler traces, or folders of them")
      ->type_name("FILE")
      ->required();
  command.add_option("--scenario", arguments.subject, "Supplies what a log or a trace does not say")->type_name("FILE");
  add_assignments(command, arguments);
}

void add_calibrate(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command = line.add_command("calibrate", "Fit the constants to measurements", calibrate_command, R"(
  steptime calibrate docs/examples/measured.jsonl -o calibration.json
  steptime calibrate docs/examples/measured.jsonl --json)");
  add_measurements(command, arguments);
  add_output(command, arguments, report::FileKind::calibration, "Write the calibration to this file");
}

void add_check(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command =
      line.add_command("check", "Print predictions beside measurements, or find a slow host or rank", check_command, R"(
  steptime check docs/examples/measured.jsonl
  steptime check docs/examples/measured.jsonl --tolerance 75% --json)");
  add_measurements(command, arguments);
  command
      .add_option_function<std::string>(
          "--tolerance", [&](const std::string& text) { arguments.tolerance = text; },
          "Exit with 4 if any point is further off, as in 10%")
      ->type_name("PERCENT");
  add_html(command, arguments);
}

}  // namespace

void add_measurement_commands(CommandLine& line) {
  add_calibrate(line);
  add_check(line);
}

}  // namespace steptime::cli
