#include <filesystem>
#include <iostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "apps/cli/base/commands.hpp"
#include "apps/cli/base/outputs.hpp"
#include "apps/lessons/lessons.hpp"
#include "core/file_writing.hpp"
#include "report/layout.hpp"
#include "report/render.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::cli {
namespace {

/// Writes a lesson's scenarios to `folder`. An existing file that differs may hold a student's work, so it is kept.
void export_scenarios(const lessons::LessonResult& lesson, const std::filesystem::path& folder,
                      const Console& console) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw InputError(fmt::format("--export {}: {}", folder.string(), error.message()));
  for (const auto& [name, settings] : lesson.scenarios) {
    const std::filesystem::path file =
        folder / fmt::format("{}-{}.json", lesson.report.data.at("name").get<std::string>(), name);
    const std::string text = to_text(settings.json(folder));
    if (std::filesystem::exists(file, error) && read_text_file(file) != text) {
      console.say(fmt::format("warning: {} differs from this scenario, and is left as it is; export to another folder",
                              file.string()));
    } else {
      write_text_file(file, text);
      console.say("wrote " + file.string());
    }
  }
}

/// Prints a lesson up to its question, and the rest once the student has answered.
void converse(const Report& lesson, const Console& console) {
  const auto question = std::ranges::find_if(
      lesson.parts, [](const Report::Part& part) { return std::holds_alternative<Report::Question>(part.content); });
  Report half;
  half.parts.assign(lesson.parts.begin(), question + 1);
  console.output << report::render_text(half) << '\n';
  const auto& [text, choices, right_choice] = std::get<Report::Question>(question->content);
  const std::string letters = std::string("abcdefgh").substr(0, choices.size());
  for (std::string line;;) {
    console.output << fmt::format("Your prediction (a to {}, or Enter to skip): ", letters.back()) << std::flush;
    if (!std::getline(std::cin, line) || trimmed(line).empty()) break;
    const auto chosen =
        std::ranges::find_if(letters, [&](char letter) { return same_name(trimmed(line), std::string(1, letter)); });
    if (chosen == letters.end()) continue;
    console.output << (chosen - letters.begin() == right_choice ? "Right.\n" : "Not quite.\n");
    break;
  }
  half.parts.assign(question + 1, lesson.parts.end());
  console.output << '\n' << report::render_text(half);
}

ExitStatus list_lessons_command(const Arguments& arguments, const Console& console) {
  if (!arguments.html.empty()) throw InputError("--html: name a lesson, or add --answers");
  const Json list = lessons::list_lessons();
  std::vector<Row> rows;
  for (const Json& lesson : list) {
    rows.push_back({std::to_string(rows.size() + 1), lesson.at("name"), lesson.at("title")});
    if (!arguments.export_folder.empty())
      export_scenarios(lessons::run_lesson(lesson.at("name"), {}), arguments.export_folder, console);
  }
  console.output << (arguments.json ? to_text(list) : report::table(rows, "><<") + "\nBegin with: steptime lesson 1\n");
  return ExitStatus::answered;
}

ExitStatus lesson_command(const Arguments& arguments, const Console& console) {
  prepare_outputs(arguments);
  if (arguments.gives_answers) return deliver(arguments, console, lessons::worked_answers(arguments.subject));
  if (arguments.subject.empty()) return list_lessons_command(arguments, console);
  const lessons::LessonResult lesson = lessons::run_lesson(arguments.subject, arguments.assignments);
  console.report(lesson.warnings, "warning");
  if (!arguments.export_folder.empty()) export_scenarios(lesson, arguments.export_folder, console);
  if (!console.is_interactive || arguments.json || !arguments.html.empty())
    return deliver(arguments, console, lesson.report);
  converse(lesson.report, console);
  return ExitStatus::answered;
}

}  // namespace

void add_lesson_command(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command = line.add_command("lesson", "Learn data parallelism, one change at a time", lesson_command, R"(
  steptime lesson
  steptime lesson overlap --set cluster.network.bandwidth=50Gbit/s)");
  CLI::Option* name =
      command.add_option("lesson", arguments.subject, "Its name or number; without one, they are listed")
          ->type_name("NAME");
  add_set_option(command, arguments.assignments);
  command.get_option("--set")->needs(name);
  CLI::Option* answers = command
                             .add_flag("--answers", arguments.gives_answers,
                                       "Print the instructor's worked answers, of this lesson or of all")
                             ->excludes("--set");
  add_html(command, arguments);
  command
      .add_option("--export", arguments.export_folder, "Write the lesson's scenarios to this folder, or every lesson's")
      ->type_name("FOLDER")
      ->excludes(answers);
}

}  // namespace steptime::cli
