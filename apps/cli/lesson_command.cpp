#include <filesystem>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "apps/cli/base/commands.hpp"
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
    const std::filesystem::path file = folder / fmt::format("{}-{}.json", lesson.name, name);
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

ExitStatus lesson_command(const Arguments& arguments, const Console& console) {
  if (arguments.subject.empty()) {
    Json list = Json::array();
    for (const Row& row : lessons::list_lessons()) {
      list.push_back({{"name", row[1]}, {"title", row[2]}});
      if (!arguments.export_folder.empty())
        export_scenarios(lessons::run_lesson(row[1], {}), arguments.export_folder, console);
    }
    console.output << (arguments.json
                           ? to_text(list)
                           : report::table(lessons::list_lessons(), "><<") + "\nBegin with: steptime lesson 1\n");
    return ExitStatus::answered;
  }
  const lessons::LessonResult lesson = lessons::run_lesson(arguments.subject, arguments.assignments);
  console.report(lesson.warnings, "warning");
  if (!arguments.export_folder.empty()) export_scenarios(lesson, arguments.export_folder, console);
  console.output << (arguments.json ? to_text(Json{{"name", lesson.name},
                                                   {"title", lesson.title},
                                                   {"parts", report::page_data(lesson.report)["parts"]}})
                                    : report::render_text(lesson.report));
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
  command
      .add_option("--export", arguments.export_folder, "Write the lesson's scenarios to this folder, or every lesson's")
      ->type_name("FOLDER");
}

}  // namespace steptime::cli
