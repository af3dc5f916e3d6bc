// `topology` and `import`, which turn other tools' files into scenarios, and `export`, which does the reverse.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "apps/cli/base/commands.hpp"
#include "apps/cli/base/outputs.hpp"
#include "frameworks/export.hpp"
#include "frameworks/import.hpp"
#include "report/catalogs/graphviz.hpp"
#include "sim/scenario/scenario.hpp"
#include "topologies/importers/survey.hpp"

namespace steptime::cli {
namespace {

ExitStatus topology_command(const Arguments& arguments, const Console& console) {
  const std::vector<NamedText> files = console.read_all(arguments.files);
  const topologies::Survey survey = topologies::survey_files(files);
  const Settings settings = sim::scenario_settings(survey.scenario, arguments.assignments);
  std::vector<std::string> inputs = settings.named_files();
  for (const NamedText& file : files) {
    if (file.looks_like_json())
      std::ranges::move(sim::scenario_settings(Value::from_text(file)).named_files(), std::back_inserter(inputs));
  }
  Arguments outputs = arguments;
  if (arguments.graphviz) outputs.output_kind = report::FileKind::graph;
  prepare_outputs(outputs, inputs);
  const topologies::SurveyedCluster result = topologies::complete_survey(survey, settings);
  console.report(survey.notes, "note");
  console.report(result.warnings, "warning");
  console.report(result.open_questions, "left open");

  const std::string text =
      arguments.graphviz ? report::graphviz_text(result.cluster, !result.has_stand_ins) : to_text(*result.description);
  console.write(arguments.output.empty() ? "-" : arguments.output, text);
  return ExitStatus::answered;
}

ExitStatus import_command(const Arguments& arguments, const Console& console) {
  frameworks::ImportRequest request{.files = console.read_all(arguments.files),
                                    .assignments = arguments.assignments,
                                    .folder = std::filesystem::path(arguments.output).parent_path(),
                                    .tool = arguments.tool,
                                    .words = arguments.words};
  if (request.files.empty() && request.words.empty())
    throw InputError("give the files to import, or --from TOOL -- ARGUMENTS");
  const auto [scenario, not_modelled, notes, needs, inputs, measured] = frameworks::import_configs(request);
  prepare_outputs(arguments, inputs);
  console.report(notes, "note");
  console.report(not_modelled, "warning");
  console.report(needs, "still needs");
  const bool is_saved = !arguments.output.empty() && arguments.output != "-";
  console.write(is_saved ? arguments.output : "-", to_text(scenario));
  if (is_saved && arguments.json) {
    console.output << to_text(Json{{"scenario", scenario},
                                   {"not_modelled", not_modelled},
                                   {"needs", needs},
                                   {"notes", notes},
                                   {"measured", measured}});
  }
  return ExitStatus::answered;
}

ExitStatus export_command(const Arguments& arguments, const Console& console) {
  const Settings written = prepare_scenario(arguments.subject, arguments, console);
  sim::Reading reading;
  const sim::Scenario scenario = frameworks::load_scenario(written, reading);
  std::string target = arguments.tool.empty() ? scenario.software.name() : arguments.tool;
  if (target == "torchtitan" && arguments.output.ends_with(".toml")) target = "torchtitan-toml";
  const frameworks::LaunchSettings settings = frameworks::export_settings(written, scenario, reading, target);
  console.report(texts_of(reading.warnings), "warning");
  console.report(settings.left_out, "cannot express");
  const bool is_saved = !arguments.output.empty() && arguments.output != "-";
  if (is_saved) console.report(settings.environment, "needs in the environment");
  if (is_saved || !arguments.json) console.write(is_saved ? arguments.output : "-", settings.text);
  if (arguments.json) {
    console.output << to_text(Json{{"tool", settings.tool},
                                   {"settings", settings.text},
                                   {"keys", settings.keys},
                                   {"environment", settings.environment},
                                   {"assumes", settings.assumptions},
                                   {"settings_leave_out", settings.left_out}});
  }
  return ExitStatus::answered;
}

void add_topology(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command = line.add_command("topology", "Write the cluster object for a scenario, or for a site's own files",
                                       topology_command, R"(
  steptime topology docs/examples/nvidia-smi-topo.txt docs/examples/topology.conf --set cluster.gpu=a100-sxm-80gb
  steptime topology scenarios/resnet50-ddp.json --graphviz -o cluster.dot)");
  command
      .add_option("files", arguments.files,
                  "Scenarios, `nvidia-smi topo -m` output, NCCL topology XML or Slurm topology.conf")
      ->type_name("FILE")
      ->required();
  add_assignments(command, arguments);
  command.add_flag("--graphviz,--dot", arguments.graphviz, "Write the graph for Graphviz instead")->excludes("--json");
  add_output(command, arguments, report::FileKind::cluster, "Write to this file");
}

void add_import(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command =
      line.add_command("import", "Turn a job's configs, arguments or log into a scenario", import_command, R"(
  steptime import docs/examples/axolotl.yaml --set cluster.gpu=rtx-4090 -o scenario.json
  steptime import docs/examples/accelerate.yaml docs/examples/deepspeed.json
  steptime import --from megatron -- --num-layers 24 --hidden-size 1024 --num-attention-heads 16 --seq-length 1024)");
  command.add_option("files", arguments.files, "Configs or a log, and a scenario or a config.json for the rest")
      ->type_name("FILE");
  command
      .add_option("--from", arguments.tool,
                  "The tool, whose own arguments may follow --: transformers, trl, axolotl, llama-factory, torchtitan "
                  "or megatron. DeepSpeed's and Accelerate's files go with any")
      ->type_name("TOOL");
  line.pass_words_to(command);
  add_set_option(command, arguments.assignments);
  add_output(command, arguments, report::FileKind::scenario, "Write the scenario to this file");
}

void add_export(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command =
      line.add_command("export", "Write the settings that make a tool run a scenario", export_command, R"(
  steptime export scenarios/llama-3-8b-fsdp.json --to accelerate
  steptime export scenarios/llama-3-8b-fsdp.json --set software=trl -o sft.yaml)");
  add_scenario_file(command, arguments);
  command
      .add_option(
          "--to", arguments.tool,
          fmt::format("By default, the scenario's software. One of: {}", fmt::join(frameworks::export_targets(), ", ")))
      ->type_name("TOOL");
  add_output(command, arguments, report::FileKind::settings, "Write the settings to this file");
}

}  // namespace

void add_import_commands(CommandLine& line) {
  add_topology(line);
  add_import(line);
  add_export(line);
}

}  // namespace steptime::cli
