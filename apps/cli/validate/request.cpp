#include "apps/cli/validate/request.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "apps/cli/common/option_values.hpp"
#include "apps/cli/common/parsing.hpp"
#include "validate/runner/threads.hpp"

namespace steptime::cli {
namespace {

/// The raw values of the options that need more parsing than CLI11 does.
struct GivenWords {
  std::string transport = "nccl";
  std::string deadline = "60 s";
  std::string calibration;
  int ranks = 0;
  std::vector<std::string> operations, algorithms, executors, sizes;
};

template <class Choices>
auto read_choices(std::string_view option, const std::vector<std::string>& words, const Choices& choices) {
  std::vector<decltype(choices.parse(""))> chosen;
  for (const std::string_view word :
       words == std::vector<std::string>{"all"} ? choices.names() : Names(words.begin(), words.end()))
    chosen.push_back(at_place(option, [&] { return choices.parse(word); }));
  return chosen;
}

CLI::App& add_command(CLI::App& program, const std::string& name, const std::string& description, Request& request,
                      GivenWords& words) {
  CLI::App& command = *program.add_subcommand(name, description);
  command.add_option("scenario", request.scenario, "A JSON file, or - for standard input")->type_name("FILE");
  command.add_option("--transport", words.transport, "nccl (the default), mpi or threads")->type_name("NAME");
  command.add_option("-o,--output", request.output, "Append measurement lines to this file")->type_name("FILE");
  command.add_flag("--json", request.json, "Print the lines in place of the table");
  add_set_option(command, request.assignments);
  command.add_option("--calibration", words.calibration, "Use these constants")->type_name("FILE");
  command
      .add_option("--ranks", words.ranks,
                  "Without a launcher: by default every GPU, or the scenario's ranks as threads")
      ->type_name("COUNT")
      ->check(CLI::Range(1, validate::max_threads).description(""));
  command.add_option("--repeats", request.effort.samples, "Timed samples of each result; 5 by default")
      ->type_name("COUNT")
      ->check(CLI::Range(1, 1000).description(""));
  command.add_option("--deadline", words.deadline, "Give up when nothing has moved for this long; 60s by default")
      ->type_name("TIME");
  return command;
}

void describe_commands(CLI::App& program, Request& request, GivenWords& words) {
  program.set_version_flag("--version", fmt::format("steptime-validate {}; transports: {}", STEPTIME_VERSION,
                                                    fmt::join(built_transports(), ", ")));
  program.require_subcommand(0, 1);
  keep_footer_as_written(*program.get_formatter());
  program.footer(R"(Examples:
  srun --ntasks-per-node 8 steptime-validate collectives scenario.json -o measured.jsonl
  mpirun -np 4 steptime-validate step scenario.json --transport mpi -o measured.jsonl
  steptime-validate collectives --transport threads --ranks 4 --op all --algorithm all --sizes 1MiB
Exit status: 0 if all data was right, 2 for bad input, 3 for a predicted hang, 1 for anything else.)");

  CLI::App& collectives =
      add_command(program, "collectives", "Time collectives over all ranks, size by size", request, words);
  add_list_option(collectives, "--op", words.operations,
                  "Operations, or all; by default all_reduce, all_gather and reduce_scatter")
      ->type_name("NAME,...");
  add_list_option(collectives, "--sizes", words.sizes, "Whole buffers; by default from 1 KiB until one takes 0.2 s")
      ->type_name("SIZE,...");
  add_list_option(collectives, "--algorithm", words.algorithms,
                  "Schedules to run, or all; by default the scenario's, or ring")
      ->type_name("NAME,...");
  add_command(program, "compute", "Time the scenario's matmuls, memory traffic and a launch", request, words);
  CLI::App& step =
      add_command(program, "step", "Run a scenario's whole step, with a stand-in for its compute", request, words);
  step.get_option("scenario")->required();
  CLI::App& health = add_command(
      program, "health", "Test every GPU, node and pair of neighbours, for `steptime check` to rank", request, words);
  health.add_option("--size", words.sizes, "Of each all-reduce; by default one that takes 0.1 s")
      ->type_name("SIZE")
      ->expected(1);
  for (CLI::App* command : {&collectives, &step})
    add_list_option(*command, "--executor", words.executors, "library (NCCL's own), schedule (ours) or all")
        ->type_name("NAME,...");
}

std::vector<validate::Executor> choose_executors(const Request& request, const GivenWords& words) {
  std::vector<validate::Executor> chosen = read_choices("--executor", words.executors, validate::executors);
  const bool has_library = request.transport == TransportKind::nccl;
  if (!has_library && chosen == std::vector{validate::Executor::library})
    throw InputError(fmt::format("--executor: {} has no collectives of its own; use schedule", words.transport));
  if (!words.algorithms.empty() && chosen == std::vector{validate::Executor::library})
    throw InputError("--algorithm: this picks a Schedule; NCCL's own choice is set by NCCL_ALGO");
  if (!has_library || (chosen.empty() && !words.algorithms.empty())) return {validate::Executor::schedule};
  if (!chosen.empty()) return chosen;
  return request.verb != Verb::collectives ? std::vector{validate::Executor::library}
                                           : std::vector{validate::Executor::library, validate::Executor::schedule};
}

}  // namespace

std::variant<Request, ExitStatus> read_request(const std::vector<std::string>& words, const Console& console) {
  CLI::App program("Runs steptime's collectives and steps for real, checks their data, and records their times.",
                   "steptime-validate");
  Request request;
  GivenWords given;
  describe_commands(program, request, given);
  if (const std::optional<ExitStatus> status = parse_words(program, words, console)) return *status;

  request.verb = program.got_subcommand("step")      ? Verb::step
                 : program.got_subcommand("health")  ? Verb::health
                 : program.got_subcommand("compute") ? Verb::compute
                                                     : Verb::collectives;
  request.transport = at_place("--transport", [&] { return transport_kinds.parse(given.transport); });
  request.deadline = Value(Json(given.deadline), {"--deadline"}).positive<Duration>();
  if (given.ranks > 0) request.ranks = given.ranks;
  if (!given.calibration.empty()) request.assignments.push_back(calibration_assignment(given.calibration));
  if (request.output == "-") {
    request.output.clear();
    request.json = true;
  }
  request.executors = choose_executors(request, given);
  request.sweep = {.operations = read_choices("--op", given.operations, operations),
                   .algorithms = read_choices("--algorithm", given.algorithms, sim::algorithms),
                   .sizes = read_sizes(given.sizes)};
  if (!given.operations.empty()) return request;
  request.sweep.operations = {Operation::all_reduce, Operation::all_gather, Operation::reduce_scatter};
  if (std::ranges::count(request.sweep.algorithms, sim::direct_algorithm()) > 0)
    request.sweep.operations.push_back(Operation::all_to_all);
  return request;
}

}  // namespace steptime::cli
