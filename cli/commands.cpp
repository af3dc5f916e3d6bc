#include "cli/commands.hpp"

#include <ostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/text_file.hpp"
#include "models/model_reader.hpp"
#include "report/collective_report.hpp"
#include "report/model_report.hpp"
#include "report/preset_list.hpp"
#include "report/run_report.hpp"
#include "report/trace.hpp"
#include "sim/scenario/overrides.hpp"

namespace steptime {
namespace {

Value load(const std::string& file, const Console& console) {
  if (file != "-") return Value::from_file(file);
  const std::string name = "standard input";
  return Value::from_text(read_text(console.input, name), {name});
}

/// Prints the warnings, and the resolved scenario if that is all that was asked for. Returns whether to go on.
bool report_reading(const Reading& reading, const Arguments& arguments, const Console& console) {
  for (const std::string& warning : reading.warnings) console.errors << "steptime: warning: " << warning << '\n';
  if (arguments.resolved) console.output << to_text(*reading.resolved);
  return !arguments.resolved;
}

template <class Read>
auto read_option(std::string_view name, Read read) {
  return Value(Json(), {std::string(name)}).located(read);
}

/// A scenario whose `model` is what the user named: a preset, a count, a config or a scenario's own.
Value scenario_around(const std::string& subject, const Console& console) {
  const Origin origin{"steptime model"};
  std::error_code error;
  if (subject != "-" && (model_catalog().find(subject) || !std::filesystem::is_regular_file(subject, error))) {
    const bool is_count = !subject.empty() && subject.find_first_not_of("0123456789.ekKmMbBtT ") == std::string::npos &&
                          std::isdigit(static_cast<unsigned char>(subject.front())) != 0;
    return {Json{{"model", is_count ? Json{{"parameters", subject}} : Json(subject)}}, origin};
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
    const bool is_bare = !word.empty() && word.find_first_not_of("0123456789") == std::string::npos;
    sizes.push_back(parse_quantity<Bytes>(is_bare ? word + " B" : word));
  }
  for (Bytes size = kibibytes(1); words.empty() && size <= gibibytes(4); size = size * 4) sizes.push_back(size);
  return sizes;
}

}  // namespace

void run_command(const Arguments& arguments, const Console& console) {
  Reading reading;
  const Scenario scenario =
      read_scenario(with_overrides(load(arguments.subject, console), arguments.assignments), reading);
  if (!report_reading(reading, arguments, console)) return;
  std::error_code error;
  if (std::filesystem::equivalent(arguments.trace, arguments.subject, error)) {
    throw InputError(fmt::format("--trace {}: this is the scenario; name another file", arguments.trace));
  }

  const Prediction prediction = predict(scenario);
  if (arguments.trace == "-") {
    console.output << trace_text(prediction);
    return;
  }
  if (!arguments.trace.empty()) write_text_file(arguments.trace, trace_text(prediction));
  const RunReportOptions options{arguments.collectives};
  console.output << (arguments.json ? to_text(run_json(prediction, options)) : run_text(scenario, prediction, options));
}

void model_command(const Arguments& arguments, const Console& console) {
  Section scenario(with_overrides(scenario_around(arguments.subject, console), arguments.assignments));
  const Model model = read_model(scenario);
  console.output << (arguments.json ? to_text(model_json(model)) : model_text(model));
}

void collective_command(const Arguments& arguments, const Console& console) {
  const Operation operation = read_option("--op", [&] { return operations.parse(arguments.operation); });
  const std::vector<Bytes> sizes = read_option("--sizes", [&] { return read_sizes(arguments.sizes); });
  Reading reading;
  const Platform platform =
      read_platform(with_overrides(load(arguments.subject, console), arguments.assignments), reading);
  if (!report_reading(reading, arguments, console)) return;
  const CollectiveSweep sweep = sweep_collective(platform, operation, sizes);
  console.output << (arguments.json ? to_text(sweep_json(sweep)) : sweep_text(platform.cluster, sweep));
}

void list_command(const Arguments& arguments, const Console& console) {
  console.output << (arguments.json ? to_text(presets_json(arguments.subject)) : presets_text(arguments.subject));
}

}  // namespace steptime
