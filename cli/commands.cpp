#include "cli/commands.hpp"

#include <ostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/text_file.hpp"
#include "models/model_reader.hpp"
#include "report/collective_report.hpp"
#include "report/graphviz.hpp"
#include "report/model_report.hpp"
#include "report/preset_list.hpp"
#include "report/run_report.hpp"
#include "report/trace.hpp"
#include "sim/scenario/overrides.hpp"
#include "topologies/importers/survey.hpp"

namespace steptime {
namespace {

NamedText read_input(const std::string& file, const Console& console) {
  if (file != "-") return {file, read_text_file(file)};
  return {"standard input", read_text(console.input, "standard input")};
}

Value load(const std::string& file, const Console& console) {
  NamedText input = read_input(file, console);
  return Value::from_text(std::move(input.text), {input.name, std::filesystem::path(file).parent_path()});
}

void report(const std::vector<std::string>& messages, std::string_view kind, const Console& console) {
  for (const std::string& message : messages) console.errors << "steptime: " << kind << ": " << message << '\n';
}

void refuse_to_overwrite(const std::string& output, const std::vector<std::string>& inputs) {
  std::error_code error;
  for (const std::string& input : inputs) {
    if (std::filesystem::equivalent(output, input, error))
      throw InputError(fmt::format("{}: this is an input; write to another file", output));
  }
}

/// Prints the warnings, and the resolved scenario if that is all that was asked for. Returns whether to go on.
bool report_reading(const Reading& reading, const Arguments& arguments, const Console& console) {
  report(reading.warnings, "warning", console);
  if (arguments.resolved) console.output << to_text(*reading.resolved);
  return !arguments.resolved;
}

template <class Read>
auto read_option(std::string_view name, Read read) {
  return Value(Json(), {std::string(name)}).located(read);
}

/// A scenario whose `model` is what the user named: a preset, a count, a config or a scenario's own.
Value scenario_around(const std::string& subject, const Console& console) {
  const Origin origin{"command line"};
  std::error_code error;
  if (subject != "-" && (model_catalog().find(subject) || !std::filesystem::is_regular_file(subject, error))) {
    return {Json{{"model", subject}}, origin};
  }
  Value document = load(subject, console);
  if (document.member("model") && !document.member("model_type")) return document;
  const bool is_config = subject != "-" && !document.member("layers") && !document.member("parameters");
  return is_config ? Value(Json{{"model", {{"config", subject}}}}, origin)
                   : Value(Json{{"model", document.json()}}, document.origin());
}

std::vector<Bytes> read_sizes(const std::vector<std::string>& words) {
  std::vector<Bytes> sizes;
  sizes.reserve(words.size());
  for (const std::string& word : words) {
    // A bare number is bytes, and K, M and G are powers of 1024, as in nccl-tests.
    const std::size_t unit = word.find_first_not_of("0123456789");
    const bool is_prefix =
        unit > 0 && unit + 1 == word.size() && std::string_view("KMGTkmgt").find(word.back()) != std::string_view::npos;
    const std::string binary =
        is_prefix ? fmt::format("{}{:c}iB", word.substr(0, unit), std::toupper(word.back())) : word;
    sizes.push_back(parse_quantity<Bytes>(unit == std::string::npos ? word + " B" : binary));
  }
  for (Bytes size = kibibytes(1); words.empty() && size <= gibibytes(4); size = size * 4) sizes.push_back(size);
  return sizes;
}

}  // namespace

void run_command(const Arguments& arguments, const Console& console) {
  const Value document = load(arguments.subject, console);
  Reading reading;
  const Scenario scenario = read_scenario(with_overrides(document, arguments.assignments), reading);
  if (!report_reading(reading, arguments, console)) return;
  refuse_to_overwrite(arguments.trace, {arguments.subject});

  const Prediction prediction = document.located([&] { return predict(scenario, arguments.most_links); });
  if (arguments.trace == "-") {
    console.output << trace_text(prediction);
    return;
  }
  if (!arguments.trace.empty()) write_text_file(arguments.trace, trace_text(prediction));
  const RunReportOptions options{arguments.collectives, arguments.links};
  console.output << (arguments.json ? to_text(run_json(scenario, prediction, options))
                                    : run_text(scenario, prediction, options));
}

void model_command(const Arguments& arguments, const Console& console) {
  Section scenario(with_overrides(scenario_around(arguments.subject, console), arguments.assignments));
  const Model model = read_model(scenario);
  report(scenario.warnings(), "warning", console);
  console.output << (arguments.json ? to_text(model_json(model)) : model_text(model));
}

void collective_command(const Arguments& arguments, const Console& console) {
  const Operation operation = read_option("--op", [&] { return operations.parse(arguments.operation); });
  const std::vector<Bytes> sizes = read_option("--sizes", [&] { return read_sizes(arguments.sizes); });
  Reading reading;
  Platform platform = read_platform(with_overrides(load(arguments.subject, console), arguments.assignments), reading);
  if (!report_reading(reading, arguments, console)) return;
  std::optional<CollectiveWalk> walk;
  if (arguments.steps) walk = walk_collective(platform, operation);
  if (walk && !arguments.json) {
    console.output << walk_text(*walk);
    return;
  }
  if (walk) platform.collectives.algorithm = walk->algorithm;
  const CollectiveSweep sweep = sweep_collective(platform, operation, sizes, arguments.most_links);
  Json json = sweep_json(sweep);
  if (walk) json["steps"] = walk_json(*walk);
  console.output << (arguments.json ? to_text(json) : sweep_text(platform.cluster, sweep, arguments.links));
}

void topology_command(const Arguments& arguments, const Console& console) {
  refuse_to_overwrite(arguments.output, arguments.files);
  std::vector<NamedText> files;
  files.reserve(arguments.files.size());
  for (const std::string& file : arguments.files) files.push_back(read_input(file, console));
  const Survey survey = survey_files(files);
  const SurveyedCluster result = complete_survey(survey, with_overrides(survey.scenario, arguments.assignments));
  report(survey.notes, "note", console);
  report(result.warnings, "warning", console);
  report(result.open_questions, "left open", console);

  const std::string text =
      arguments.graphviz ? graphviz_text(result.cluster, !result.has_stand_ins) : to_text(*result.description);
  if (arguments.output.empty() || arguments.output == "-") {
    console.output << text;
  } else {
    write_text_file(arguments.output, text);
  }
}

void list_command(const Arguments& arguments, const Console& console) {
  console.output << (arguments.json ? to_text(presets_json(arguments.subject)) : presets_text(arguments.subject));
}

}  // namespace steptime
