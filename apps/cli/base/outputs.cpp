#include "apps/cli/base/outputs.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/file_writing.hpp"
#include "report/render.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::cli {

void prepare_outputs(const Arguments& arguments, std::vector<std::string> further_inputs) {
  std::vector<std::string> inputs = std::move(further_inputs);
  inputs.insert(inputs.end(), arguments.files.begin(), arguments.files.end());
  inputs.insert(inputs.end(), {arguments.subject, arguments.calibration});
  std::ranges::replace(inputs, std::string("-"), std::string("/dev/stdin"));
  std::set<std::filesystem::path> taken;
  for (const auto& [output, kind] : {std::pair{arguments.html, report::FileKind::page},
                                     {arguments.trace, report::FileKind::timeline},
                                     {arguments.snapshot, report::FileKind::snapshot},
                                     {arguments.output, arguments.output_kind}}) {
    if (output.empty()) continue;
    refuse_to_overwrite(output, inputs);
    const std::filesystem::path path = std::filesystem::absolute(output).lexically_normal();
    if (!taken.insert(path).second) throw InputError(fmt::format("{}: two outputs cannot both go there", output));
    std::error_code error;
    if (!std::filesystem::is_directory(path.parent_path(), error))
      throw InputError(fmt::format("{}: cannot write: no such folder", output));
    if (!arguments.force && output != "-" && output != "/dev/stdout")
      report::refuse_other_kind(output, kind, "--force");
  }
  if (!arguments.html.empty()) report::require_html();
}

Settings prepare_scenario(const std::string& file, const Arguments& arguments, const Console& console) {
  Settings settings = sim::scenario_settings(console.load(file), arguments.assignments);
  prepare_outputs(arguments, settings.named_files());
  return settings;
}

std::string rendered(const Arguments& arguments, const Report& report) {
  return arguments.json ? report::render_json(report) : report::render_text(report);
}

void write_page(const Arguments& arguments, const Console& console, const Report& report) {
  if (!arguments.html.empty()) console.write(arguments.html, report::render_html(report::page_data(report)));
}

ExitStatus deliver(const Arguments& arguments, const Console& console, const Report& report) {
  write_page(arguments, console, report);
  if (arguments.html != "-" && arguments.trace != "-" && arguments.snapshot != "-" && arguments.output != "-")
    console.output << rendered(arguments, report);
  if (report.status == Report::Status::hung) return ExitStatus::hung;
  return report.status == Report::Status::over_tolerance ? ExitStatus::over_tolerance : ExitStatus::answered;
}

TerminalCaller::TerminalCaller(const Arguments& arguments, const Console& console) : caller_{{arguments.threads}} {
  if (console.is_terminal) {
    bar_.emplace(console.errors);
    caller_.workers.progress = Progress([this](std::string_view stage, double share) { bar_->show(stage, share); });
  }
  caller_.notify = [this, &console](const Diagnostic& diagnostic) {
    const auto write = [&] {
      console.report({diagnostic.text()}, diagnostic.severity == Diagnostic::Severity::note ? "note" : "warning");
    };
    bar_ ? bar_->make_way(write) : write();
  };
}

}  // namespace steptime::cli
