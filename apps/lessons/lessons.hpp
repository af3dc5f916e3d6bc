// Short lessons, in which every number is computed when they run. Each has a file in presets/lessons, with its terms,
// its lines of PyTorch, its question and its exercises, and a function that computes and explains its figures.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/report.hpp"
#include "core/settings.hpp"
#include "core/value.hpp"

namespace steptime::lessons {

/// The figures that a lesson's question and exercises speak of, by name.
using Figures = std::map<std::string, FigureValue>;

struct LessonResult {
  Report report;
  /// The settings of each scenario that the lesson ran, keyed by name.
  std::map<std::string, Settings> scenarios;
  Figures figures;
  std::vector<std::string> warnings;
};

/// Returns each lesson's `name` and `title`, and whether it `trains` on threads, in order.
Json list_lessons();
/// `name` may be a number. The Report's data has all that a page needs. Throws InputError.
LessonResult run_lesson(const std::string& name, const std::vector<std::string>& assignments);
/// Runs each exercise of a lesson, or of all if `name` is empty, and words what it shows for the instructor.
Report worked_answers(const std::string& name);

}  // namespace steptime::lessons
