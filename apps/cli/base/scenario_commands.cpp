// `run` and `collective`, which simulate one scenario.
#include <ostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "apps/cli/base/commands.hpp"
#include "apps/cli/base/outputs.hpp"
#include "apps/cli/common/option_values.hpp"
#include "frameworks/load.hpp"
#include "report/answer.hpp"
#include "report/collective_report.hpp"
#include "report/sections.hpp"
#include "report/trace.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::cli {
namespace {

/// Prints the warnings, and the resolved scenario if that is all that was asked for. Returns whether to go on.
bool report_reading(const sim::Reading& reading, const Arguments& arguments, const Console& console) {
  console.report(texts_of(reading.warnings), "warning");
  if (arguments.resolved) console.output << to_text(*reading.resolved);
  return !arguments.resolved;
}

ExitStatus run_command(const Arguments& arguments, const Console& console) {
  report::RunRequest request{
      .settings = prepare_scenario(arguments.subject, arguments, console),
      .options = {.collectives = arguments.collectives, .links = arguments.links, .draws = !arguments.html.empty()},
      .max_links = arguments.max_links,
      .advises = arguments.advise,
      .traces = !arguments.trace.empty(),
      .takes_snapshot = !arguments.snapshot.empty()};
  if (arguments.resolved) {
    sim::Reading reading;
    frameworks::load_scenario(request.settings, reading);
    report_reading(reading, arguments, console);
    return ExitStatus::answered;
  }
  if (arguments.measured) request.measured = Value(Json(*arguments.measured), {"--measured"}).positive<Duration>();
  const Report report = report::answer(request, TerminalCaller(arguments, console));
  if (request.traces) console.write(arguments.trace, report.attachment);
  if (request.takes_snapshot) console.write(arguments.snapshot, report.snapshot);
  return deliver(arguments, console, report);
}

ExitStatus collective_command(const Arguments& arguments, const Console& console) {
  const Operation operation = at_place("--op", [&] { return operations.parse(arguments.operation); });
  std::vector<Bytes> sizes = read_sizes(arguments.sizes);
  for (Bytes size = kibibytes(1); arguments.sizes.empty() && size <= gibibytes(4); size = size * 4)
    sizes.push_back(size);
  sim::Reading reading;
  sim::Platform platform =
      sim::read_platform(sim::scenario_settings(console.load(arguments.subject), arguments.assignments), reading);
  if (!report_reading(reading, arguments, console)) return ExitStatus::answered;
  if (!platform.slow_ranks.empty() || !platform.call_faults.empty() || !platform.noise.sources.empty())
    console.say("warning: faults: only slow_link has an effect on a lone collective");
  std::optional<sim::CollectiveWalk> walk;
  if (arguments.steps) walk = sim::walk_collective(platform, operation);
  if (walk) platform.collectives.algorithm = walk->algorithm;
  const sim::CollectiveSweep sweep =
      sim::sweep_collective(platform, operation, sizes, arguments.max_links,
                            TerminalCaller(arguments, console).progress().stage("simulating"));
  console.report(report::coverage_warnings(sweep.calibration), "warning");
  return deliver(arguments, console, report::collective_report(platform.cluster, sweep, walk, arguments.links));
}

void add_scenario(CLI::App& command, Arguments& arguments) {
  add_scenario_file(command, arguments);
  command.add_flag("--resolved", arguments.resolved, "Print the scenario with every default filled in, and stop");
}

void add_links(CLI::App& command, Arguments& arguments) {
  command
      .add_option_function<int>(
          "--links",
          [&](int count) {
            arguments.links = true;
            arguments.max_links = count;
          },
          "List this many of the busiest links, or 10")
      ->type_name("[COUNT]")
      ->expected(0, 1)
      ->default_str("10")
      ->check(CLI::Range(1, 100'000'000).description(""));
}

void add_run(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command = line.add_command("run", "Predict a step's time and memory, and say why", run_command, R"(
  steptime run scenarios/llama-3-8b-fsdp.json
  steptime run scenarios/llama-3-8b-fsdp.json --set cluster.nodes=128 --set parallel.shard_group=64
  steptime run scenarios/gpt2-ddp.json --json --collectives)");
  add_scenario(command, arguments);
  command.add_flag("--collectives", arguments.collectives, "List rank 0's collectives");
  add_links(command, arguments);
  command.add_option("--trace", arguments.trace, "Write the timeline, for ui.perfetto.dev")
      ->type_name("FILE")
      ->excludes("--resolved");
  command.add_option("--snapshot", arguments.snapshot, "Write the allocator's history, for pytorch.org/memory_viz")
      ->type_name("FILE")
      ->excludes("--resolved");
  command
      .add_option_function<std::string>(
          "--measured", [&](const std::string& text) { arguments.measured = text; },
          "The real step time, as in 41s; says what could explain the gap")
      ->type_name("TIME");
  command.add_flag("--advise", arguments.advise, "Simulate the obvious changes, and list those that gain most");
  add_html(command, arguments);
  add_threads(command, arguments);
}

void add_collective(CommandLine& line) {
  Arguments& arguments = line.arguments();
  CLI::App& command =
      line.add_command("collective", "Time one collective on a cluster, as nccl-tests would", collective_command, R"(
  steptime collective scenarios/llama-3-8b-fsdp.json
  steptime collective scenarios/llama-3-8b-fsdp.json --op all_gather --sizes 1024,25MiB,1GiB
  steptime collective scenarios/gpt2-ddp.json --set cluster.gpus_per_node=4 --steps)");
  add_scenario(command, arguments);
  add_links(command, arguments);
  command.add_flag("--steps", arguments.steps, "Walk a small ring chunk by chunk");
  command
      .add_option("--op", arguments.operation,
                  "all_reduce (the default), all_gather, reduce_scatter, broadcast, all_to_all or send_recv")
      ->type_name("NAME");
  add_list_option(command, "--sizes", arguments.sizes,
                  "Whole buffers, in bytes or with units; by default 1 KiB to 4 GiB")
      ->type_name("SIZE,...");
}

}  // namespace

void add_scenario_commands(CommandLine& line) {
  add_run(line);
  add_collective(line);
}

}  // namespace steptime::cli
