#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planning/search/questions.hpp"
#include "report/file_kind.hpp"

namespace steptime::cli {

/// The options of all commands. Each command reads only the options that it offers.
struct Arguments {
  /// What the command acts on: a scenario, a model, a lesson or a kind of preset.
  std::string subject;
  std::vector<std::string> files;
  /// The words after --, which are another program's arguments.
  std::vector<std::string> words;
  /// The tool that --from or --to names.
  std::string tool;
  std::vector<std::string> assignments;
  std::string calibration;
  std::optional<std::string> tolerance;
  bool json = false;
  bool resolved = false;
  bool collectives = false;
  bool links = false;
  int max_links = 10;
  bool steps = false;
  bool graphviz = false;
  bool advise = false;
  bool csv = false;
  bool markdown = false;
  bool plans_first = false;
  int threads = 0;
  std::vector<std::string> axes;
  planning::PlanQuestion plan;
  std::optional<std::string> efficiency;
  std::optional<std::string> measured;
  std::string html;
  std::string trace;
  std::string snapshot;
  std::string output;
  /// The kind of file that the command writes to `output`.
  report::FileKind output_kind = report::FileKind::scenario;
  bool force = false;
  std::string export_folder;
  bool gives_answers = false;
  std::string operation = "all_reduce";
  std::vector<std::string> sizes;
};

}  // namespace steptime::cli
