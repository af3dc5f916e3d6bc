#include "apps/web/service.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "apps/lessons/lessons.hpp"
#include "apps/web/dropped_files.hpp"
#include "apps/web/form.hpp"
#include "frameworks/import.hpp"
#include "frameworks/importers.hpp"
#include "frameworks/load.hpp"
#include "report/answer.hpp"
#include "report/file_kind.hpp"
#include "report/render.hpp"

namespace steptime::web {
namespace {

constexpr const char* scenario_name = "scenario.json";

/// A scenario as the page holds it: its text, and the files that it may name.
class OpenScenario {
 public:
  explicit OpenScenario(const Json& job, const std::string& name = scenario_name)
      : files_(job.at("files")),
        settings_(sim::scenario_settings(Value::from_text(job.at("text"), {name}), {}, files_)) {}
  OpenScenario(const OpenScenario&) = delete;
  OpenScenario& operator=(const OpenScenario&) = delete;

  const Settings& settings() const { return settings_; }

 private:
  DroppedFiles files_;
  Settings settings_;
};

Json problem_of(const std::string& message) {
  const std::string key = key_in_message(message, scenario_name);
  const std::string place =
      key.empty() ? fmt::format("{}: ", scenario_name) : fmt::format("{}: {}: ", scenario_name, key);
  return {{"key", key}, {"message", message.starts_with(place) ? message.substr(place.size()) : message}};
}

/// Applies the form's changes to the text, and reads the scenario without simulating it.
Json edit(const Json& request) {
  Json job = request.at("job");
  if (const Json& changes = request.at("changes"); !changes.empty())
    job["text"] = to_text(OpenScenario(job).settings().with(changes).root().json());
  const OpenScenario open(job);
  Json reply{{"text", job["text"]},
             {"stated", field_values(open.settings())},
             {"warnings", Json::array()},
             {"named", Json::array()}};
  try {
    for (const std::filesystem::path file : open.settings().named_files())
      reply["named"].push_back(file.filename().string());
    sim::Reading reading;
    frameworks::load_scenario(open.settings(), reading);
    reply["resolved"] = field_values(sim::scenario_settings(Value(*reading.resolved, {})));
    for (const Diagnostic& warning : reading.warnings) reply["warnings"].push_back(problem_of(warning.text()));
  } catch (const InputError& error) {
    reply["problem"] = problem_of(error.what());
  }
  return reply;
}

/// Says which key a dropped file belongs under. That of a whole scenario is empty, and another tool's config has none.
Json open_file(const std::string& name, std::string bytes) {
  const NamedText file{name, at_place(name, [&] { return decoded(std::move(bytes)); })};
  if (!file.looks_like_json()) return {{"text", file.text}, {"key", nullptr}};
  const Value document = Value::from_text(file);
  const auto has_key = [&](std::string_view key) { return document.is_object() && document.member(key); };
  const auto is = [&](report::FileKind kind) { return report::is_of_kind(file.text, kind); };
  const Json key = is(report::FileKind::captured_graph)              ? Json("model.graph")
                   : is(report::FileKind::calibration)               ? Json("calibration")
                   : has_key("model_type") || has_key("text_config") ? Json("model")
                   : has_key("model") && has_key("cluster")          ? Json("")
                   : document.is_object() && frameworks::is_deepspeed_config(document)
                       ? Json("parallel.deepspeed_config")
                   : is(report::FileKind::cluster) ? Json("cluster")
                                                   : Json();
  return {{"text", file.text}, {"key", key}};
}

/// Does what `steptime import` does. A scenario that still lacks a GPU is refused by `edit`, beside that field.
Json import_files(const Json& texts) {
  const DroppedFiles files(texts);
  frameworks::ImportRequest request{.named_files = &files};
  for (const auto& file : texts.items()) request.files.push_back({file.key(), file.value()});
  const frameworks::ImportedScenario imported = frameworks::import_configs(request);
  return {{"text", to_text(imported.scenario)},
          {"notes", imported.notes},
          {"hasModel", imported.scenario.contains("model")}};
}

Json reply_of(const Report& report) {
  return {{"page", report::page_data(report)}, {"data", report.data}, {"file", report.attachment}};
}

Json dispatch(const Json& request, std::string bytes, const Progress& progress) {
  const std::string verb = request.at("verb");
  const report::Caller caller{{1, progress}};
  if (verb == "catalog")
    return {{"fields", form_fields()}, {"lessons", lessons::list_lessons()}, {"version", STEPTIME_VERSION}};
  if (verb == "edit") return edit(request);
  if (verb == "open") return open_file(request.at("name"), std::move(bytes));
  if (verb == "import") return import_files(request.at("files"));
  if (verb == "html") return {{"file", report::render_html(request.at("page"))}};
  if (verb == "lesson") {
    const lessons::LessonResult lesson = lessons::run_lesson(request.at("name"), request.at("changes"));
    Json reply = lesson.report.data;
    reply["warnings"] = lesson.warnings;
    return reply;
  }
  const OpenScenario open(request.at("job"));
  if (verb == "plan") {
    report::PlanRequest plan{open.settings()};
    if (!request.value("keepsLayout", false)) plan.question.options.free = {"all"};
    return reply_of(report::answer(plan, caller));
  }
  if (verb == "compare") {
    const OpenScenario pinned(request.at("pinned"), "the pinned scenario");
    return reply_of(
        report::answer(report::CompareRequest{{"pinned", "current"}, {pinned.settings(), open.settings()}}, caller));
  }
  ensure(verb == "run" || verb == "advise" || verb == "trace", "the page asks for a known verb");
  return reply_of(report::answer(report::RunRequest{.settings = open.settings(),
                                                    .options = {.draws = true},
                                                    .advises = verb == "advise",
                                                    .traces = verb == "trace"},
                                 caller));
}

}  // namespace

std::string serve(std::string_view request, std::string bytes, const Progress& progress) {
  const auto failure = [](const std::string& message) { return compact_text(Json{{"error", problem_of(message)}}); };
  try {
    return compact_text(dispatch(Json::parse(request), std::move(bytes), progress));
  } catch (const std::bad_alloc&) {
    return failure("this job needs more memory than a browser tab has; run it on the command line");
  } catch (const std::exception& error) {
    return failure(error.what());
  }
}

}  // namespace steptime::web
