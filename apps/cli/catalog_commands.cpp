// `model`, `list` and `schema`, which say what is built in.
#include <nlohmann/json.hpp>

#include "apps/cli/base/commands.hpp"
#include "apps/cli/base/outputs.hpp"
#include "models/model_reader.hpp"
#include "report/catalogs/model_report.hpp"
#include "report/catalogs/preset_list.hpp"
#include "report/schema.hpp"
#include "sim/scenario/readers.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::cli {
namespace {

/// Returns a scenario whose `model` is what the user named: a preset, a parameter count, a Hugging Face config or the
/// model of a scenario file.
Value scenario_around(const std::string& subject, const Console& console) {
  const Origin origin{"command line"};
  std::error_code error;
  if (subject != "-" && (models::model_catalog().find(subject) || !std::filesystem::is_regular_file(subject, error))) {
    return {Json{{"model", subject}}, origin};
  }
  Value document = console.load(subject);
  if (document.member("model") && !document.member("model_type")) return document;
  if (const std::optional<Value> format = document.member("format");
      format && format->spelling() == models::graph_file_format)
    return {Json{{"model", {{"graph", subject}}}}, origin};
  const bool is_config = subject != "-" && !document.member("layers") && !document.member("parameters");
  return is_config ? Value(Json{{"model", {{"config", subject}}}}, origin)
                   : Value(Json{{"model", document.json()}}, document.origin());
}

ExitStatus model_command(const Arguments& arguments, const Console& console) {
  Section scenario(sim::scenario_settings(scenario_around(arguments.subject, console), arguments.assignments));
  const models::Model model = models::read_model(scenario);
  Section training = scenario.section(sim::training_keys());
  const models::FineTuning fine_tuning = sim::read_trainable_weights(training, model);
  console.report(texts_of(scenario.warnings()), "warning");
  return deliver(arguments, console, report::model_report(model, fine_tuning));
}

ExitStatus list_command(const Arguments& arguments, const Console& console) {
  return deliver(arguments, console, report::presets_report(arguments.subject));
}

ExitStatus schema_command(const Arguments& arguments, const Console& console) {
  prepare_outputs(arguments);
  console.write(arguments.output.empty() ? "-" : arguments.output,
                arguments.markdown ? report::scenario_reference() : to_text(report::scenario_schema()));
  return ExitStatus::answered;
}

void add_model(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command = line.add_command("model", "List a model's tensors", model_command, R"(
  steptime model llama-3-8b
  steptime model 7.5B
  steptime model gpt2 --set model.n_layer=24 --json)");
  command
      .add_option("model", arguments.subject,
                  "A preset, a Hugging Face config.json, a captured graph, a scenario or a parameter count")
      ->type_name("NAME_OR_FILE")
      ->required();
  add_assignments(command, arguments);
}

void add_list(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command = line.add_command("list", "List the built-in presets", list_command, R"(
  steptime list
  steptime list gpus)");
  command.add_option("kind", arguments.subject,
                     "models, gpus, systems, fabrics, transports, libraries, software, frameworks or optimizers");
}

void add_schema(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command = line.add_command("schema", "Print the JSON Schema of scenarios, for editors", schema_command, R"(
  steptime schema
  steptime schema -o scenario.schema.json)");
  command.add_flag("--markdown", arguments.markdown, "Print the reference page of the keys instead")
      ->excludes("--json");
  add_output(command, arguments, report::FileKind::schema, "Write to this file");
}

}  // namespace

void add_catalog_commands(CommandLine& line) {
  add_model(line);
  add_list(line);
  add_schema(line);
}

}  // namespace steptime::cli
