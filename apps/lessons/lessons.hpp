// Short lessons, in which every number is computed when they run.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/report.hpp"
#include "core/settings.hpp"
#include "core/value.hpp"

namespace steptime::lessons {

struct LessonResult {
  std::string name;
  std::string title;
  Report report;
  /// The settings of each scenario that the lesson ran, keyed by name.
  std::map<std::string, Settings> scenarios;
  std::vector<std::string> warnings;
};

/// Returns each lesson's number, name and title, in order.
std::vector<Row> list_lessons();
/// `name` may be a number. Throws InputError.
LessonResult run_lesson(const std::string& name, const std::vector<std::string>& assignments);

}  // namespace steptime::lessons
