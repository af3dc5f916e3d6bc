// What each command does, once its arguments are parsed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/common/console.hpp"
#include "planning/questions.hpp"
#include "report/page.hpp"

namespace steptime {

/// Each command reads those that it offers.
struct Arguments {
  /// A scenario, a model or a kind of preset.
  std::string subject;
  std::vector<std::string> files;
  std::vector<std::string> assignments;
  std::string calibration;
  std::optional<std::string> tolerance;
  bool json = false;
  bool resolved = false;
  bool collectives = false;
  bool links = false;
  int most_links = 10;
  bool steps = false;
  bool graphviz = false;
  bool advise = false;
  bool csv = false;
  bool plans_first = false;
  int threads = 0;
  std::vector<std::string> axes;
  PlanRequest plan;
  std::optional<std::string> efficiency;
  std::optional<std::string> measured;
  std::string html;
  std::string trace;
  std::string output;
  std::string export_folder;
  std::string operation = "all_reduce";
  std::vector<std::string> sizes;
};

/// Refuses, before any work is done, outputs that would replace an input or each other, or that cannot be made.
void prepare_outputs(const Arguments& arguments);
/// Writes the page if --html asks for it, and prints `report` unless something else went to standard output.
void deliver(const Arguments& arguments, const Console& console, const std::function<Page()>& page,
             std::string_view report);

ExitStatus sweep_command(const Arguments& arguments, const Console& console);
ExitStatus plan_command(const Arguments& arguments, const Console& console);
ExitStatus compare_command(const Arguments& arguments, const Console& console);
ExitStatus schema_command(const Arguments& arguments, const Console& console);
ExitStatus run_command(const Arguments& arguments, const Console& console);
ExitStatus model_command(const Arguments& arguments, const Console& console);
ExitStatus collective_command(const Arguments& arguments, const Console& console);
ExitStatus topology_command(const Arguments& arguments, const Console& console);
ExitStatus calibrate_command(const Arguments& arguments, const Console& console);
ExitStatus check_command(const Arguments& arguments, const Console& console);
ExitStatus lesson_command(const Arguments& arguments, const Console& console);
ExitStatus import_command(const Arguments& arguments, const Console& console);
ExitStatus list_command(const Arguments& arguments, const Console& console);

}  // namespace steptime
