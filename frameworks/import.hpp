// Turns other tools' configs, command lines and logs into one scenario.
#pragma once

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "core/json.hpp"
#include "core/text_file.hpp"

namespace steptime::frameworks {

struct TrainingLog;

struct ImportRequest {
  /// These are told apart by their content. A scenario among them supplies the rest.
  std::vector<NamedText> files;
  /// These are as for --set.
  std::vector<std::string> assignments;
  /// The folder that the result's paths start from.
  std::filesystem::path folder = ".";
  /// The training program that the files or the words are for. It may be empty if there are no words.
  std::string tool;
  /// That program's command line.
  std::vector<std::string> words;
  /// Where the files that those configs name are found.
  const Files* named_files = &disk_files();
};

struct ImportedScenario {
  Json scenario;
  std::vector<std::string> not_modelled;
  std::vector<std::string> notes;
  /// What the user must still supply before the scenario can run.
  std::vector<std::string> needs;
  /// The files that the scenario came from or refers to.
  std::vector<std::string> inputs;
  /// What a log among the files measured, under the keys of a measurement line. It is null without a log.
  Json measured;
};

/// Throws InputError.
ImportedScenario import_configs(const ImportRequest& request);
/// Imports a log that has already been read.
ImportedScenario import_log(const TrainingLog& log, const std::string& name);

}  // namespace steptime::frameworks
