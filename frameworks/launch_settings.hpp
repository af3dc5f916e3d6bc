// What to tell a scenario's software, so that it runs the job that was timed.
//
// A writer for each program marks the scenario's keys that its lines express. The scenario is then read again with
// those keys alone, and whatever comes out otherwise is listed as left out. So a writer that overlooks a key cannot
// make the settings untrue.
#pragma once

#include "sim/scenario/scenario.hpp"

namespace steptime::frameworks {

struct LaunchSettings {
  /// The program that they are for.
  std::string program;
  /// It ends with comments that list what is left out.
  std::string text;
  /// Each is `path=value`.
  std::vector<std::string> left_out;
};

/// `scenario` and `reading` are what loading `written` gave.
LaunchSettings launch_settings(const Settings& written, const sim::Scenario& scenario, const sim::Reading& reading);

}  // namespace steptime::frameworks
