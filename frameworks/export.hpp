// The settings that make a tool run the job that a scenario describes.
//
// What is written is imported again, and every value that comes back different is listed. So a writer that overlooks a
// key cannot make the settings untrue.
#pragma once

#include <nlohmann/json.hpp>

#include "sim/scenario/scenario.hpp"

namespace steptime::frameworks {

struct LaunchSettings {
  std::string tool;
  /// A whole file in the tool's own syntax. Its first comments tell how to launch it, and repeat the lists below.
  std::string text;
  /// The tool's keys by their dotted paths. A plain PyTorch loop has none.
  Json keys = Json::object();
  /// Variables, each as NAME=value.
  std::vector<std::string> environment;
  // These two have the scenario's values as `path=value`.
  /// What the script, the data or the launch must supply, since the tool's file has no place for it.
  std::vector<std::string> assumptions;
  /// What the tool cannot express.
  std::vector<std::string> left_out;
};

/// Returns the names that export_settings takes.
Names export_targets();

/// `scenario` and `reading` are what loading `written` gave. Throws InputError if `target` is unknown, or could not
/// describe this kind of model.
LaunchSettings export_settings(const Settings& written, const sim::Scenario& scenario, const sim::Reading& reading,
                               std::string_view target);
/// Exports for the scenario's own software, or for DeepSpeed if a plain loop runs on that. The text is empty if no real
/// program runs such a job.
LaunchSettings launch_settings(const Settings& written, const sim::Scenario& scenario, const sim::Reading& reading);

/// Returns launch_settings(), and then the launcher's file if that supplies something which the first leaves out. The
/// first then lists only what neither can express.
std::vector<LaunchSettings> launch_files(const Settings& written, const sim::Scenario& scenario,
                                         const sim::Reading& reading);

/// Whether this is a file that `export` wrote, as it was written. Users fill such files in, and those must not be
/// replaced.
bool is_unedited_export(const std::string& text);

/// Returns the edits to a tool's file that turn one job's settings into another's, such as "micro_batch_size: 2". It
/// returns none if the tool cannot express all of the difference.
std::vector<std::string> edits_between(const LaunchSettings& before, const LaunchSettings& after);

}  // namespace steptime::frameworks
