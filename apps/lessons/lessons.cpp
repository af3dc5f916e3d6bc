#include "apps/lessons/lessons.hpp"

#include <array>

#include <fmt/args.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "apps/lessons/workbench.hpp"
#include "core/catalog.hpp"
#include "report/render.hpp"

namespace steptime::lessons {

std::span<const PresetFile> lesson_presets();

namespace {

struct Lesson {
  std::string_view name;
  void (*teach)(Workbench&, Report&);
  bool trains = false;
};

constexpr std::array<Lesson, 12> lessons{{{"gradients", teach_gradients, true},
                                          {"ring", teach_ring},
                                          {"small-tensors", teach_small_tensors},
                                          {"overlap", teach_overlap},
                                          {"memory", teach_memory},
                                          {"zero", teach_zero},
                                          {"stage-3", teach_stage_3},
                                          {"silent-failures", teach_silent_failures, true},
                                          {"straggler", teach_straggler},
                                          {"critical-batch", teach_critical_batch, true},
                                          {"four-parallelisms", teach_four_parallelisms},
                                          {"experts", teach_experts}}};

Json file_of(std::string_view lesson) { return Catalog(lesson_presets(), "lessons", "lesson").load(lesson).json(); }

/// Returns a lesson's scenario. A lesson's file may instead name another lesson, whose scenario it then uses.
Value scenario_of(std::string_view lesson) {
  const Json scenario = file_of(lesson).at("scenario");
  return scenario.is_string() ? scenario_of(scenario.get<std::string>())
                              : Value(scenario, {fmt::format("lesson {}", lesson)});
}

std::size_t find_lesson(const std::string& name) {
  Names names;
  for (const Lesson& lesson : lessons) {
    if (name == std::to_string(names.size() + 1)) return names.size();
    names.push_back(lesson.name);
  }
  return index_of_name("lesson", name, names);
}

std::string title_of(std::size_t index) {
  return fmt::format("Lesson {}: {}", index + 1, file_of(lessons.at(index).name).at("title").get<std::string>());
}

/// In a pattern, {NAME} is a figure of the lesson, and {NAME_after} is that figure under an exercise's change.
std::string filled_in(const std::string& pattern, const Figures& figures, const Figures& changed = {}) {
  fmt::dynamic_format_arg_store<fmt::format_context> arguments;
  for (const auto& [name, figure] : figures) arguments.push_back(fmt::arg(name.c_str(), figure.text));
  for (const auto& [name, figure] : changed) arguments.push_back(fmt::arg((name + "_after").c_str(), figure.text));
  return fmt::vformat(pattern, arguments);
}

/// The right choice is the first whose `up_to` the figure does not exceed, so it holds under any change of scenario.
Report::Question question_of(const Json& prediction, const Figures& figures) {
  Report::Question question{filled_in(prediction.at("question"), figures)};
  const auto figure = figures.at(prediction.at("figure")).json.get<double>();
  for (const Json& choice : prediction.at("choices")) {
    question.choices.push_back(choice.at("text"));
    question.right_choice += figure > choice.value("up_to", HUGE_VAL) ? 1 : 0;
  }
  return question;
}

std::string answer_of(const Json& prediction, const Figures& figures) {
  return fmt::format("({}) {}", static_cast<char>('a' + question_of(prediction, figures).right_choice),
                     filled_in(prediction.at("answer"), figures));
}

std::string command_of(std::string_view lesson, const Json& exercise) {
  return fmt::format("  steptime lesson {} --set {}", lesson,
                     fmt::join(exercise.at("try").get<std::vector<std::string>>(), " --set "));
}

void introduce(const Json& file, Report& report) {
  report.open("Terms", false);
  for (const auto& term : file.at("terms").items()) report.say(term.key(), term.value());
  report.open("In PyTorch", false);
  report.say({}, "In PyTorch:", Report::Medium::text);
  report.show(fmt::format("  {}", fmt::join(file.at("pytorch").get<std::vector<std::string>>(), "\n  ")));
  report.open("The idea");
}

}  // namespace

sim::Scenario small_network_scenario(const std::vector<std::string>& changes) {
  return Workbench(scenario_of(lessons.front().name), changes).base();
}

Json list_lessons() {
  Json list = Json::array();
  for (const Lesson& lesson : lessons)
    list.push_back({{"name", lesson.name}, {"title", file_of(lesson.name).at("title")}, {"trains", lesson.trains}});
  return list;
}

LessonResult run_lesson(const std::string& name, const std::vector<std::string>& assignments) {
  const std::size_t index = find_lesson(name);
  const Lesson& lesson = lessons.at(index);
  const Json file = file_of(lesson.name);
  Workbench bench(scenario_of(lesson.name), assignments);
  Report report(title_of(index), assignments.empty() ? "" : fmt::format("With {}", fmt::join(assignments, " and ")));
  report.show(report.title, Report::Medium::text);
  introduce(file, report);
  lesson.teach(bench, report);

  Report turn;
  turn.open("Predict");
  turn.parts.push_back({question_of(file.at("predict"), bench.figures())});
  turn.open("What happens");
  turn.say("Answer", answer_of(file.at("predict"), bench.figures()));
  report.parts.insert(report.parts.begin() + static_cast<std::ptrdiff_t>(bench.question_place()), turn.parts.begin(),
                      turn.parts.end());
  // A page gets the exercises as data, from which it makes buttons.
  Json exercises = Json::array();
  for (const Json& exercise : file.at("exercises")) {
    exercises.push_back({{"question", exercise.at("question")}, {"try", exercise.at("try")}});
    report.say(fmt::format("Exercise {}", exercises.size()), exercise.at("question"), Report::Medium::text);
    report.show(command_of(lesson.name, exercise), Report::Medium::text);
  }
  report.data = {{"name", lesson.name},
                 {"title", file.at("title")},
                 {"parts", report::page_data(report).at("parts")},
                 {"exercises", exercises},
                 {"scenario", bench.settings().root().json()}};
  return {std::move(report), bench.scenarios(), bench.figures(), bench.warnings()};
}

Report worked_answers(const std::string& name) {
  Report report("Worked answers", "For the instructor. Every figure was computed by running the exercise.");
  report.data = Json::array();
  for (std::size_t index = 0; index < lessons.size(); ++index) {
    if (!name.empty() && index != find_lesson(name)) continue;
    const std::string lesson(lessons.at(index).name);
    const Json file = file_of(lesson);
    const Figures figures = run_lesson(lesson, {}).figures;
    Json answers = Json::array();
    const auto add = [&](const std::string& label, const std::string& question, const std::string& answer) {
      report.say(label, question);
      report.say("Answer", answer);
      answers.push_back({{"question", question}, {"answer", answer}});
    };
    report.open(title_of(index));
    report.show(title_of(index), Report::Medium::text);
    add("Predict", question_of(file.at("predict"), figures).text, answer_of(file.at("predict"), figures));
    for (const Json& exercise : file.at("exercises")) {
      const Figures changed = run_lesson(lesson, exercise.at("try")).figures;
      add(fmt::format("Exercise {}", answers.size()), exercise.at("question"),
          filled_in(exercise.at("answer"), figures, changed));
      report.show(command_of(lesson, exercise));
    }
    report.data.push_back({{"name", lesson}, {"answers", answers}});
  }
  return report;
}

}  // namespace steptime::lessons
