#include "cli/command_line.hpp"

#include "cli/common/parsing.hpp"

namespace steptime {
namespace {

class CommandLine {
 public:
  explicit CommandLine(const Console& console) : console_(console) {
    program_.set_version_flag("--version", "steptime " STEPTIME_VERSION);
    program_.require_subcommand(0, 1);
    keep_footer_as_written(*program_.get_formatter());
    program_.footer(R"(Examples:
  steptime run scenarios/llama-3-8b-fsdp.json
  steptime run --help

Exit status: 0 for an answer (also "does not fit"), 2 for bad input, 3 if the job hangs, 4 if `check`
is over its tolerance, 1 for anything else.)");
    add_run();
    add_sweep();
    add_plan();
    add_compare();
    add_model();
    add_collective();
    add_topology();
    add_import();
    add_calibrate();
    add_check();
    add_lesson();
    add_list();
    add_schema();
  }

  ExitStatus run(const std::vector<std::string>& words) {
    if (const std::optional<ExitStatus> status = parse_words(program_, words, console_)) return *status;
    if (!arguments_.calibration.empty())
      arguments_.assignments.push_back(calibration_assignment(arguments_.calibration));
    return action_(arguments_, console_);
  }

 private:
  using Action = ExitStatus (*)(const Arguments&, const Console&);

  CLI::App& add_command(const std::string& name, const std::string& description, Action action,
                        const std::string& examples) {
    CLI::App& command = *program_.add_subcommand(name, description);
    command.add_flag("--json", arguments_.json, "Print JSON");
    command.footer("Examples:" + examples);
    command.callback([this, action] { action_ = action; });
    return command;
  }

  void add_assignments(CLI::App& command) {
    add_set_option(command, arguments_.assignments);
    command
        .add_option("--calibration", arguments_.calibration, "Use the constants that `calibrate` wrote to this file")
        ->type_name("FILE");
  }

  void add_html(CLI::App& command) {
    command.add_option("--html", arguments_.html, "Also write a page with pictures, which works offline")
        ->type_name("FILE");
  }

  void add_threads(CLI::App& command) {
    command.add_option("-j,--threads", arguments_.threads, "By default, one for each core")
        ->type_name("COUNT")
        ->check(CLI::Range(1, 1024).description(""));
  }

  void add_search_options(CLI::App& command) {
    SearchOptions& options = arguments_.plan.options;
    add_list_option(command, "--free", options.free, "Search these keys though the scenario states them, or all")
        ->type_name("KEY,...");
    command.add_option("--effort", options.effort, "How long to search a large space; by default 1")
        ->type_name("FACTOR");
    command.add_flag("--exhaustive", options.is_exhaustive, "Simulate every configuration");
    add_threads(command);
  }

  void add_scenario_file(CLI::App& command) {
    command.add_option("scenario", arguments_.subject, "A JSON file, or - for standard input")
        ->type_name("FILE")
        ->required();
    add_assignments(command);
  }

  void add_scenario(CLI::App& command) {
    add_scenario_file(command);
    command.add_flag("--resolved", arguments_.resolved, "Print the scenario with every default filled in, and stop");
  }

  void add_links(CLI::App& command) {
    command
        .add_option_function<int>(
            "--links",
            [this](int count) {
              arguments_.links = true;
              arguments_.most_links = count;
            },
            "List this many of the busiest links, or 10")
        ->type_name("[COUNT]")
        ->expected(0, 1)
        ->default_str("10")
        ->check(CLI::Range(1, 100'000'000).description(""));
  }

  void add_run() {
    CLI::App& command = add_command("run", "Predict a step's time and memory, and say why", run_command, R"(
  steptime run scenarios/llama-3-8b-fsdp.json
  steptime run scenarios/llama-3-8b-fsdp.json --set cluster.nodes=128 --set parallel.shard_group=64
  steptime run scenarios/gpt2-ddp.json --json --collectives)");
    add_scenario(command);
    command.add_flag("--collectives", arguments_.collectives, "List rank 0's collectives");
    add_links(command);
    command.add_option("--trace", arguments_.trace, "Write the timeline, for ui.perfetto.dev")
        ->type_name("FILE")
        ->excludes("--resolved");
    command
        .add_option_function<std::string>(
            "--measured", [this](const std::string& text) { arguments_.measured = text; },
            "The real step time, as in 41s; says what could explain the gap")
        ->type_name("TIME");
    command.add_flag("--advise", arguments_.advise, "Simulate the obvious changes, and list those that gain most");
    add_html(command);
    add_threads(command);
  }

  void add_sweep() {
    CLI::App& command = add_command("sweep", "Tabulate what-ifs", sweep_command, R"(
  steptime sweep scenarios/llama-3-8b-fsdp.json --vary cluster.nodes=1..64:x2
  steptime sweep scenarios/llama-3-8b-fsdp.json --vary cluster.network.bandwidth=50..200:50Gbit/s --csv)");
    add_scenario_file(command);
    command
        .add_option("--vary", arguments_.axes, "A key and its values, such as 1,2,4 or 1..8 or 0..1:0.25 or 1..128:x2")
        ->type_name("PATH=VALUES")
        ->allow_extra_args(false)
        ->required();
    command.add_flag("--csv", arguments_.csv, "Print CSV")->excludes("--json");
    command.add_option("-o,--output", arguments_.output, "Write to this file; .csv and .json pick the format")
        ->type_name("FILE");
    add_html(command);
    add_threads(command);
  }

  void add_plan() {
    CLI::App& command = add_command("plan", "Find the best configurations that fit", plan_command, R"(
  steptime plan scenarios/gpt2-ddp.json --free micro_batch -o best.json
  steptime plan scenarios/llama-3-8b-fsdp.json --largest-batch --set training.recompute=full)");
    add_scenario_file(command);
    add_search_options(command);
    PlanRequest& request = arguments_.plan;
    command.add_option("--top", request.options.most_results, "List this many; by default 10")->type_name("COUNT");
    command.add_flag("--fewest-gpus", request.fewest_gpus, "Find the smallest cluster that meets job.deadline");
    command
        .add_option_function<std::string>(
            "--least-bandwidth", [this](const std::string& text) { arguments_.efficiency = text; },
            "Find the slowest NICs that keep this share of the throughput, as in 90%")
        ->type_name("PERCENT");
    command.add_flag("--largest-batch", request.largest_batch, "Find the largest micro-batch that fits");
    add_list_option(command, "--frontier", request.frontier,
                    "Cost against time on these systems or GPUs, as in dgx-h100=2.5,dgx-a100=1.2")
        ->type_name("NAME=PRICE,...");
    command.add_option("--gpus", request.gpus, "The frontier's counts of GPUs")
        ->type_name("COUNT,...")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::Range(1, 1 << 20).description(""));
    command.add_option("-o,--output", arguments_.output, "Write the winner as a scenario")->type_name("FILE");
    add_html(command);
  }

  void add_compare() {
    CLI::App& command = add_command("compare", "Set two scenarios side by side", compare_command, R"(
  steptime compare scenarios/llama-3-8b-fsdp.json scenarios/llama-3-8b-hsdp.json
  steptime compare scenarios/llama-3-8b-fsdp.json scenarios/llama-3-8b-fat-tree.json --json)");
    command.add_option("scenarios", arguments_.files, "A and B; --set changes both")
        ->type_name("FILE")
        ->expected(2)
        ->required();
    add_assignments(command);
    CLI::Option* plans = command.add_flag("--plan", arguments_.plans_first, "Plan both first");
    add_search_options(command);
    for (const char* name : {"--free", "--effort", "--exhaustive"}) command.get_option(name)->needs(plans);
    add_html(command);
  }

  void add_schema() {
    CLI::App& command = add_command("schema", "Print the JSON Schema of scenarios, for editors", schema_command, R"(
  steptime schema
  steptime schema -o scenario.schema.json)");
    command.add_option("-o,--output", arguments_.output, "Write to this file")->type_name("FILE");
  }

  void add_model() {
    CLI::App& command = add_command("model", "List a model's tensors", model_command, R"(
  steptime model llama-3-8b
  steptime model 7.5B
  steptime model gpt2 --set model.n_layer=24 --json)");
    command
        .add_option("model", arguments_.subject,
                    "A preset, a Hugging Face config.json, a scenario or a parameter count")
        ->type_name("NAME_OR_FILE")
        ->required();
    add_assignments(command);
  }

  void add_collective() {
    CLI::App& command =
        add_command("collective", "Time one collective on a cluster, as nccl-tests would", collective_command, R"(
  steptime collective scenarios/llama-3-8b-fsdp.json
  steptime collective scenarios/llama-3-8b-fsdp.json --op all_gather --sizes 1024,25MiB,1GiB
  steptime collective scenarios/gpt2-ddp.json --set cluster.gpus_per_node=4 --steps)");
    add_scenario(command);
    add_links(command);
    command.add_flag("--steps", arguments_.steps, "Walk a small ring chunk by chunk");
    command
        .add_option("--op", arguments_.operation,
                    "all_reduce (the default), all_gather, reduce_scatter, broadcast, all_to_all or send_recv")
        ->type_name("NAME");
    add_list_option(command, "--sizes", arguments_.sizes,
                    "Whole buffers, in bytes or with units; by default 1 KiB to 4 GiB")
        ->type_name("SIZE,...");
  }

  void add_topology() {
    CLI::App& command = add_command("topology", "Write the cluster object for a scenario, or for a site's own files",
                                    topology_command, R"(
  steptime topology docs/examples/nvidia-smi-topo.txt docs/examples/topology.conf --set cluster.gpu=a100-sxm-80gb
  steptime topology scenarios/resnet50-ddp.json --graphviz -o cluster.dot)");
    command
        .add_option("files", arguments_.files,
                    "Scenarios, `nvidia-smi topo -m` output, NCCL topology XML or Slurm topology.conf")
        ->type_name("FILE")
        ->required();
    add_assignments(command);
    command.add_flag("--graphviz,--dot", arguments_.graphviz, "Write the graph for Graphviz instead")
        ->excludes("--json");
    command.add_option("-o,--output", arguments_.output, "Write to this file")->type_name("FILE");
  }

  void add_import() {
    CLI::App& command =
        add_command("import", "Turn DeepSpeed, Accelerate and Axolotl configs into a scenario", import_command, R"(
  steptime import docs/examples/axolotl.yaml --set cluster.gpu=rtx-4090 -o scenario.json
  steptime import docs/examples/accelerate.yaml docs/examples/deepspeed.json)");
    command.add_option("files", arguments_.files, "Those configs, and a scenario or a config.json for the rest")
        ->type_name("FILE")
        ->required();
    add_set_option(command, arguments_.assignments);
    command.add_option("-o,--output", arguments_.output, "Write the scenario to this file")->type_name("FILE");
  }

  void add_measurements(CLI::App& command) {
    command
        .add_option("files", arguments_.files,
                    "Measurement lines, nccl-tests logs, PyTorch profiler traces, or folders of them")
        ->type_name("FILE")
        ->required();
    command.add_option("--scenario", arguments_.subject, "Supplies what a log or a trace does not say")
        ->type_name("FILE");
    add_assignments(command);
  }

  void add_calibrate() {
    CLI::App& command = add_command("calibrate", "Fit the constants to measurements", calibrate_command, R"(
  steptime calibrate docs/examples/measured.jsonl -o calibration.json
  steptime calibrate docs/examples/measured.jsonl --json)");
    add_measurements(command);
    command.add_option("-o,--output", arguments_.output, "Write the calibration to this file")->type_name("FILE");
  }

  void add_check() {
    CLI::App& command =
        add_command("check", "Print predictions beside measurements, or find a slow host or rank", check_command, R"(
  steptime check docs/examples/measured.jsonl
  steptime check docs/examples/measured.jsonl --tolerance 75% --json)");
    add_measurements(command);
    command
        .add_option_function<std::string>(
            "--tolerance", [this](const std::string& text) { arguments_.tolerance = text; },
            "Exit with 4 if any point is further off, as in 10%")
        ->type_name("PERCENT");
    add_html(command);
  }

  void add_lesson() {
    CLI::App& command = add_command("lesson", "Learn data parallelism, one change at a time", lesson_command, R"(
  steptime lesson
  steptime lesson overlap --set cluster.network.bandwidth=50Gbit/s)");
    CLI::Option* name =
        command.add_option("lesson", arguments_.subject, "Its name or number; without one, they are listed")
            ->type_name("NAME");
    add_set_option(command, arguments_.assignments);
    command.get_option("--set")->needs(name);
    command
        .add_option("--export", arguments_.export_folder,
                    "Write the lesson's scenarios to this folder, or every lesson's")
        ->type_name("FOLDER");
  }

  void add_list() {
    CLI::App& command = add_command("list", "List the built-in presets", list_command, R"(
  steptime list
  steptime list gpus)");
    command.add_option("kind", arguments_.subject,
                       "models, gpus, systems, fabrics, transports, libraries, frameworks or optimizers");
  }

  const Console& console_;
  CLI::App program_{"Predicts the step time and memory of distributed training, and says why.", "steptime"};
  Arguments arguments_;
  Action action_ = nullptr;
};

}  // namespace

int run_command_line(const std::vector<std::string>& words, const Console& console) {
  return exit_status_of(console, [&] { return CommandLine(console).run(words); });
}

}  // namespace steptime
