#include "cli/commands.hpp"

#include <ostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/text_file.hpp"
#include "models/model_reader.hpp"
#include "report/collective_report.hpp"
#include "report/cover_report.hpp"
#include "report/graphviz.hpp"
#include "report/model_report.hpp"
#include "report/preset_list.hpp"
#include "report/run_answer.hpp"
#include "report/schema.hpp"
#include "report/trace.hpp"
#include "sim/scenario/importers/importers.hpp"
#include "sim/scenario/overrides.hpp"
#include "sim/scenario/readers.hpp"
#include "topologies/importers/survey.hpp"

namespace steptime {
namespace {

/// Prints the warnings, and the resolved scenario if that is all that was asked for. Returns whether to go on.
bool report_reading(const Reading& reading, const Arguments& arguments, const Console& console) {
  console.report(reading.warnings, "warning");
  if (arguments.resolved) console.output << to_text(*reading.resolved);
  return !arguments.resolved;
}

/// A scenario whose `model` is what the user named: a preset, a count, a config or a scenario's own.
Value scenario_around(const std::string& subject, const Console& console) {
  const Origin origin{"command line"};
  std::error_code error;
  if (subject != "-" && (model_catalog().find(subject) || !std::filesystem::is_regular_file(subject, error))) {
    return {Json{{"model", subject}}, origin};
  }
  Value document = console.load(subject);
  if (document.member("model") && !document.member("model_type")) return document;
  const bool is_config = subject != "-" && !document.member("layers") && !document.member("parameters");
  return is_config ? Value(Json{{"model", {{"config", subject}}}}, origin)
                   : Value(Json{{"model", document.json()}}, document.origin());
}

}  // namespace

ExitStatus run_command(const Arguments& arguments, const Console& console) {
  const Value document = console.load(arguments.subject);
  Reading reading;
  const Scenario scenario = read_scenario(with_overrides(document, arguments.assignments), reading);
  if (!report_reading(reading, arguments, console)) return ExitStatus::answered;
  prepare_outputs(arguments);

  RunRequest request{{arguments.collectives, arguments.links}, arguments.most_links, arguments.advise};
  if (arguments.measured) request.measured = Value(Json(*arguments.measured), {"--measured"}).positive<Duration>();
  const RunAnswer answer = document.located([&] {
    return RunAnswer(Draft(document, arguments.assignments), scenario, request,
                     ProgressBar(console, arguments.threads).workers());
  });
  const Prediction& prediction = answer.prediction();
  console.report(run_warnings(prediction), "warning");
  if (!arguments.trace.empty()) console.write(arguments.trace, trace_text(prediction));
  deliver(
      arguments, console, [&] { return answer.page(); }, arguments.json ? to_text(answer.json()) : answer.text());
  return prediction.deadlock ? ExitStatus::hung : ExitStatus::answered;
}

ExitStatus model_command(const Arguments& arguments, const Console& console) {
  Section scenario(with_overrides(scenario_around(arguments.subject, console), arguments.assignments));
  const Model model = read_model(scenario);
  Section training = scenario.section("training");
  const Tuning tuning = read_tuning(training, model);
  console.report(scenario.warnings(), "warning");
  console.output << (arguments.json ? to_text(model_json(model, tuning)) : model_text(model, tuning));
  return ExitStatus::answered;
}

ExitStatus collective_command(const Arguments& arguments, const Console& console) {
  const Operation operation = read_option("--op", [&] { return operations.parse(arguments.operation); });
  std::vector<Bytes> sizes = read_sizes(arguments.sizes);
  for (Bytes size = kibibytes(1); arguments.sizes.empty() && size <= gibibytes(4); size = size * 4)
    sizes.push_back(size);
  Reading reading;
  Platform platform = read_platform(with_overrides(console.load(arguments.subject), arguments.assignments), reading);
  if (!report_reading(reading, arguments, console)) return ExitStatus::answered;
  if (!platform.slow_ranks.empty() || !platform.missteps.empty() || !platform.noise.sources.empty())
    console.say("warning: faults: only slow_link has an effect on a lone collective");
  std::optional<CollectiveWalk> walk;
  if (arguments.steps) walk = walk_collective(platform, operation);
  if (walk && !arguments.json) {
    console.output << walk_text(*walk);
    return ExitStatus::answered;
  }
  if (walk) platform.collectives.algorithm = walk->algorithm;
  const CollectiveSweep sweep = sweep_collective(platform, operation, sizes, arguments.most_links);
  console.report(cover_warnings(sweep.calibration), "warning");
  Json json = sweep_json(sweep);
  if (walk) json["steps"] = walk_json(*walk);
  console.output << (arguments.json ? to_text(json) : sweep_text(platform.cluster, sweep, arguments.links));
  return ExitStatus::answered;
}

ExitStatus topology_command(const Arguments& arguments, const Console& console) {
  refuse_to_overwrite(arguments.output, arguments.files);
  std::vector<NamedText> files;
  files.reserve(arguments.files.size());
  for (const std::string& file : arguments.files) files.push_back(console.read(file));
  const Survey survey = survey_files(files);
  const SurveyedCluster result = complete_survey(survey, with_overrides(survey.scenario, arguments.assignments));
  console.report(survey.notes, "note");
  console.report(result.warnings, "warning");
  console.report(result.open_questions, "left open");

  const std::string text =
      arguments.graphviz ? graphviz_text(result.cluster, !result.has_stand_ins) : to_text(*result.description);
  console.write(arguments.output.empty() ? "-" : arguments.output, text);
  return ExitStatus::answered;
}

ExitStatus import_command(const Arguments& arguments, const Console& console) {
  prepare_outputs(arguments);
  std::vector<NamedText> files;
  files.reserve(arguments.files.size());
  for (const std::string& file : arguments.files) files.push_back(console.read(file));
  const auto [scenario, unmodelled, notes, needs] =
      import_configs(files, arguments.assignments, std::filesystem::path(arguments.output).parent_path());
  console.report(notes, "note");
  console.report(unmodelled, "warning");
  console.report(needs, "still needs");
  const bool is_saved = !arguments.output.empty() && arguments.output != "-";
  console.write(is_saved ? arguments.output : "-", to_text(*scenario));
  if (is_saved && arguments.json)
    console.output << to_text(
        Json{{"scenario", *scenario}, {"not_modelled", unmodelled}, {"needs", needs}, {"notes", notes}});
  return ExitStatus::answered;
}

ExitStatus list_command(const Arguments& arguments, const Console& console) {
  console.output << (arguments.json ? to_text(presets_json(arguments.subject)) : presets_text(arguments.subject));
  return ExitStatus::answered;
}

ExitStatus schema_command(const Arguments& arguments, const Console& console) {
  console.write(arguments.output.empty() ? "-" : arguments.output, scenario_schema());
  return ExitStatus::answered;
}

}  // namespace steptime
