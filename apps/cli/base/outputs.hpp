// Checks output paths, and writes results to files and the terminal.
#pragma once

#include "apps/cli/base/arguments.hpp"
#include "apps/cli/base/progress_bar.hpp"
#include "apps/cli/common/console.hpp"
#include "core/report.hpp"
#include "frameworks/load.hpp"
#include "report/answer.hpp"

namespace steptime::cli {

/// Refuses, before any work is done, outputs that would replace an input, each other or a file of another kind, or
/// that cannot be made. The inputs are the files on the command line, and `further_inputs`.
void prepare_outputs(const Arguments& arguments, std::vector<std::string> further_inputs = {});
/// Loads a scenario with --set on top, and prepares the outputs. No output may replace a file that the scenario names.
Settings prepare_scenario(const std::string& file, const Arguments& arguments, const Console& console);

/// Writes the page if --html asks for it, and prints the report unless something else went to standard output.
ExitStatus deliver(const Arguments& arguments, const Console& console, const Report& report);
/// Returns the report as JSON if --json asks for that, and otherwise as text.
std::string rendered(const Arguments& arguments, const Report& report);
void write_page(const Arguments& arguments, const Console& console, const Report& report);

/// Gives a request the threads that -j allows, prints its notes and warnings, and shows its progress on a terminal.
class TerminalCaller {
 public:
  TerminalCaller(const Arguments& arguments, const Console& console);
  TerminalCaller(const TerminalCaller&) = delete;
  TerminalCaller& operator=(const TerminalCaller&) = delete;

  operator const report::Caller&() const { return caller_; }
  const Progress& progress() const { return caller_.workers.progress; }

 private:
  std::optional<ProgressBar> bar_;
  report::Caller caller_;
};

}  // namespace steptime::cli
