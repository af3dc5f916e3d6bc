#include "apps/lessons/lessons.hpp"

#include <array>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "apps/lessons/workbench.hpp"
#include "core/catalog.hpp"

namespace steptime::lessons {

std::span<const PresetFile> lesson_presets();

namespace {

struct Lesson {
  std::string_view name;
  void (*teach)(Workbench&, Report&);
};

constexpr std::array<Lesson, 10> lessons{{{"gradients", teach_gradients},
                                          {"ring", teach_ring},
                                          {"small-tensors", teach_small_tensors},
                                          {"overlap", teach_overlap},
                                          {"memory", teach_memory},
                                          {"zero", teach_zero},
                                          {"stage-3", teach_stage_3},
                                          {"silent-failures", teach_silent_failures},
                                          {"straggler", teach_straggler},
                                          {"critical-batch", teach_critical_batch}}};

Value file_of(std::string_view lesson) { return Catalog(lesson_presets(), "lessons", "lesson").load(lesson); }

/// Returns a lesson's scenario. A lesson's file may instead name another lesson, whose scenario it then uses.
Value scenario_of(std::string_view lesson) {
  const Value scenario = file_of(lesson).member("scenario").value();
  return scenario.is_text() ? scenario_of(scenario.text()) : Value(scenario.json(), {fmt::format("lesson {}", lesson)});
}

std::size_t find_lesson(const std::string& name) {
  Names names;
  for (const Lesson& lesson : lessons) {
    if (name == std::to_string(names.size() + 1)) return names.size();
    names.push_back(lesson.name);
  }
  return index_of_name("lesson", name, names);
}

}  // namespace

sim::Scenario small_network_scenario(const std::vector<std::string>& changes) {
  return Workbench(scenario_of(lessons.front().name), changes).base();
}

std::vector<Row> list_lessons() {
  std::vector<Row> rows;
  rows.reserve(lessons.size());
  for (const Lesson& lesson : lessons)
    rows.push_back({std::to_string(rows.size() + 1), std::string(lesson.name),
                    file_of(lesson.name).member("title").value().text()});
  return rows;
}

LessonResult run_lesson(const std::string& name, const std::vector<std::string>& assignments) {
  const std::size_t index = find_lesson(name);
  const Lesson& lesson = lessons.at(index);
  const auto field = [file = file_of(lesson.name)](std::string_view key) { return file.member(key).value().text(); };
  LessonResult result{std::string(lesson.name), field("title")};
  Workbench bench(scenario_of(lesson.name), assignments);
  result.report.show(fmt::format("Lesson {}: {}", index + 1, result.title));
  lesson.teach(bench, result.report);
  result.report.say("Try: " + field("question"));
  result.report.show(fmt::format("  steptime lesson {} --set {}", lesson.name, field("try")));
  result.scenarios = bench.scenarios();
  result.warnings = bench.warnings();
  return result;
}

}  // namespace steptime::lessons
