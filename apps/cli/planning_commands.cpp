// `sweep`, `plan` and `compare`, which simulate many scenarios.
#include <filesystem>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "apps/cli/base/commands.hpp"
#include "apps/cli/base/outputs.hpp"
#include "apps/cli/common/option_values.hpp"
#include "core/limits.hpp"
#include "planning/search/grid.hpp"
#include "report/planning_report.hpp"
#include "report/plans/sweep.hpp"
#include "report/render.hpp"
#include "report/run_report.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::cli {
namespace {

planning::PlanQuestion question_of(const Arguments& arguments) {
  planning::PlanQuestion question = arguments.plan;
  if (arguments.efficiency) question.min_bandwidth = read_percentage("--least-bandwidth", *arguments.efficiency);
  return question;
}

std::vector<std::string> files_named_by(const std::vector<std::string>& axes) {
  std::vector<std::string> files;
  for (const std::string& axis : axes) {
    for (const std::vector<std::string>& change : planning::expand_grid({axis}))
      std::ranges::move(sim::scenario_settings(Value(Json::object(), {}), change).named_files(),
                        std::back_inserter(files));
  }
  return files;
}

ExitStatus sweep_command(const Arguments& arguments, const Console& console) {
  if (arguments.output.ends_with(".html")) throw InputError("-o writes a table; for a page, use --html");
  prepare_outputs(arguments, files_named_by(arguments.axes));
  const report::SweepRequest request{prepare_scenario(arguments.subject, arguments, console), arguments.axes};
  const Report report = report::answer(request, TerminalCaller(arguments, console));
  const bool as_json = arguments.json || (!arguments.csv && arguments.output.ends_with(".json"));
  const bool as_csv = arguments.csv || arguments.output.ends_with(".csv");
  write_page(arguments, console, report);
  if (!arguments.output.empty() || arguments.html != "-")
    console.write(arguments.output.empty() ? "-" : arguments.output, as_json  ? report::render_json(report)
                                                                     : as_csv ? report::sweep_csv(report.data)
                                                                              : report::render_text(report));
  return ExitStatus::answered;
}

ExitStatus plan_command(const Arguments& arguments, const Console& console) {
  const report::PlanRequest request{prepare_scenario(arguments.subject, arguments, console), question_of(arguments),
                                    std::filesystem::path(arguments.output).parent_path()};
  const Report report = report::answer(request, TerminalCaller(arguments, console));
  if (!arguments.output.empty() && !report.attachment.empty()) {
    console.write(arguments.output, report.attachment);
  } else if (!arguments.output.empty()) {
    console.say(fmt::format("note: there is no plan, so {} was not written", arguments.output));
  }
  return deliver(arguments, console, report);
}

ExitStatus compare_command(const Arguments& arguments, const Console& console) {
  const std::vector<std::string>& files = arguments.files;
  report::CompareRequest request{
      {files[0], files[1]},
      {prepare_scenario(files[0], arguments, console), prepare_scenario(files[1], arguments, console)}};
  if (arguments.plans_first) request.question = question_of(arguments);
  const Report report = report::answer(request, TerminalCaller(arguments, console));
  return deliver(arguments, console, report);
}

void add_search_options(CLI::App& command, Arguments& arguments) {
  planning::SearchOptions& options = arguments.plan.options;
  add_list_option(command, "--free", options.free, "Search these keys though the scenario states them, or all")
      ->type_name("KEY,...");
  command.add_option("--effort", options.effort, "How long to search a large space; by default 1")->type_name("FACTOR");
  command.add_flag("--exhaustive", options.is_exhaustive, "Simulate every configuration");
  add_threads(command, arguments);
}

void add_sweep(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command = line.add_command("sweep", "Tabulate what-ifs", sweep_command, R"(
  steptime sweep scenarios/llama-3-8b-fsdp.json --vary cluster.nodes=1..64:x2
  steptime sweep scenarios/llama-3-8b-fsdp.json --vary cluster.network.bandwidth=50..200:50Gbit/s --csv)");
  add_scenario_file(command, arguments);
  command.add_option("--vary", arguments.axes, "A key and its values, such as 1,2,4 or 1..8 or 0..1:0.25 or 1..128:x2")
      ->type_name("PATH=VALUES")
      ->allow_extra_args(false)
      ->required();
  command.add_flag("--csv", arguments.csv, "Print CSV")->excludes("--json");
  add_output(command, arguments, report::FileKind::sweep, "Write to this file; .csv and .json pick the format");
  add_html(command, arguments);
  add_threads(command, arguments);
}

void add_plan(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command = line.add_command("plan", "Find the best configurations that fit", plan_command, R"(
  steptime plan scenarios/gpt2-ddp.json --free micro_batch -o best.json
  steptime plan scenarios/llama-3-8b-fsdp.json --largest-batch --set training.recompute=full)");
  add_scenario_file(command, arguments);
  add_search_options(command, arguments);
  planning::PlanQuestion& request = arguments.plan;
  command.add_option("--top", request.options.max_results, "List this many; by default 10")->type_name("COUNT");
  command.add_flag("--fewest-gpus", request.fewest_gpus, "Find the smallest cluster that meets job.deadline");
  command
      .add_option_function<std::string>(
          "--least-bandwidth", [&](const std::string& text) { arguments.efficiency = text; },
          "Find the slowest NICs that keep this share of the throughput, as in 90%")
      ->type_name("PERCENT");
  command.add_flag("--largest-batch", request.largest_batch, "Find the largest micro-batch that fits");
  command.add_flag("--within-budget", request.within_budget, "Find the quickest size of cluster inside job.budget");
  add_list_option(command, "--frontier", request.frontier,
                  "Cost against time on these systems or GPUs, as in dgx-h100=2.5,dgx-a100=1.2")
      ->type_name("NAME=PRICE,...");
  command.add_option("--gpus", request.gpus, "The counts of GPUs for those two")
      ->type_name("COUNT,...")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, max_ranks).description(""));
  add_output(command, arguments, report::FileKind::scenario, "Write the winner as a scenario");
  add_html(command, arguments);
}

void add_compare(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command = line.add_command("compare", "Set two scenarios side by side", compare_command, R"(
  steptime compare scenarios/llama-3-8b-fsdp.json scenarios/llama-3-8b-hsdp.json
  steptime compare scenarios/llama-3-8b-fsdp.json scenarios/llama-3-8b-fat-tree.json --json)");
  command.add_option("scenarios", arguments.files, "A and B; --set changes both")
      ->type_name("FILE")
      ->expected(2)
      ->required();
  add_assignments(command, arguments);
  CLI::Option* plans = command.add_flag("--plan", arguments.plans_first, "Plan both first");
  add_search_options(command, arguments);
  for (const char* name : {"--free", "--effort", "--exhaustive"}) command.get_option(name)->needs(plans);
  add_html(command, arguments);
}

}  // namespace

void add_planning_commands(CommandLine& line) {
  add_sweep(line);
  add_plan(line);
  add_compare(line);
}

}  // namespace steptime::cli
