// The settings to give a scenario's training software, so that it runs the job that was simulated.
//
// A writer for each program marks the scenario's keys that its lines express. The scenario is then read again with
// those keys alone, and each value that comes out different is listed as left out. So a writer that overlooks a key
// cannot make the settings untrue.
#pragma once

#include "sim/scenario/scenario.hpp"

namespace steptime::frameworks {

struct LaunchSettings {
  /// The program that the settings are for, such as "megatron".
  std::string program;
  /// The settings in the program's own syntax. They end with comments that list what is left out.
  std::string text;
  /// The scenario's values that `text` does not express, each as `path=value`.
  std::vector<std::string> left_out;
};

/// `scenario` and `reading` are what loading `written` gave.
LaunchSettings launch_settings(const Settings& written, const sim::Scenario& scenario, const sim::Reading& reading);

}  // namespace steptime::frameworks
