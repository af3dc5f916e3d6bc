// Merges several files that describe one cluster.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/settings.hpp"
#include "core/text_file.hpp"
#include "core/value.hpp"
#include "topologies/cluster.hpp"

namespace steptime::topologies {

struct Survey {
  /// An object with the key `cluster`, and perhaps `seed`.
  Value scenario;
  /// How ambiguous things were read, and where files disagree.
  std::vector<std::string> notes;
  /// Whether any file was a scenario or a cluster object.
  bool has_scenario = false;
  /// The files show PCIe, but cannot show whether peers reach each other over it.
  bool peer_access_is_open = false;
};

/// Tells each file's kind from its text. JSON files overrule imported files, and otherwise the earlier file wins.
Survey survey_files(const std::vector<NamedText>& files);

struct SurveyedCluster {
  /// The cluster's known keys, without mere defaults. For a complete scenario, it is the resolved form instead.
  std::shared_ptr<const Json> description;
  /// What no file said, each with the --set option that would supply it.
  std::vector<std::string> open_questions;
  std::vector<std::string> warnings;
  /// The cluster, with stand-ins for any required values that no file gave.
  Cluster cluster;
  bool has_stand_ins = false;
};

/// `settings` are the survey's scenario, with any assignments. Throws InputError if they make no cluster.
SurveyedCluster complete_survey(const Survey& survey, const Settings& settings);

}  // namespace steptime::topologies
