#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>

#include "core/spelling.hpp"

namespace steptime {
namespace {

enum ExitStatus { answered = 0, failed = 1, bad_input = 2 };

/// Newer versions of CLI11 would fold the examples' lines.
template <class Formatter>
void keep_footer_as_written(Formatter& formatter) {
  if constexpr (requires { formatter.enable_footer_formatting(false); }) formatter.enable_footer_formatting(false);
}

class CommandLine {
 public:
  explicit CommandLine(const Console& console) : console_(console) {
    program_.set_version_flag("--version", "steptime " STEPTIME_VERSION);
    program_.require_subcommand(0, 1);
    keep_footer_as_written(*program_.get_formatter());
    program_.footer(R"(Examples:
  steptime run scenarios/llama-3-8b-fsdp.json
  steptime run --help

Exit status: 0 for an answer (also "does not fit"), 2 for bad input, 1 for anything else.)");
    add_run();
    add_model();
    add_collective();
    add_topology();
    add_list();
  }

  int run(const std::vector<std::string>& words) {
    if (words.empty()) {
      console_.errors << program_.help();
      return bad_input;
    }
    refuse_unknown_words(words);
    try {
      program_.parse(std::vector(words.rbegin(), words.rend()));
    } catch (const CLI::Success& request) {
      return program_.exit(request, console_.output, console_.errors);
    } catch (const CLI::ParseError& error) {
      throw InputError(std::string(error.what()) + "; see --help");
    }
    return answered;
  }

 private:
  /// CLI11 would refuse these too, but without the nearest spelling.
  void refuse_unknown_words(const std::vector<std::string>& words) {
    const CLI::App* command = &program_;
    if (!words.front().starts_with('-')) {
      Names names;
      for (const CLI::App* each : command->get_subcommands({})) names.push_back(each->get_name());
      if (std::ranges::find(names, words.front()) == names.end())
        throw InputError(unknown_name("command", words.front(), names));
      command = program_.get_subcommand(words.front());
    }
    std::vector<std::string> flags;
    for (const CLI::Option* option : command->get_options()) {
      for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
    }
    for (const std::string& word : words) {
      if (word == "--") break;
      const std::string flag = word.substr(0, word.find('='));
      if (flag.starts_with("--") && std::ranges::find(flags, flag) == flags.end()) {
        throw InputError(unknown_name("option", flag, {flags.begin(), flags.end()}));
      }
    }
  }

  CLI::App& add_command(const std::string& name, const std::string& description,
                        void (*action)(const Arguments&, const Console&), const std::string& examples) {
    CLI::App& command = *program_.add_subcommand(name, description);
    command.add_flag("--json", arguments_.json, "Print JSON");
    command.footer("Examples:" + examples);
    command.callback([this, action] { action(arguments_, console_); });
    return command;
  }

  void add_assignments(CLI::App& command) {
    command.add_option("--set", arguments_.assignments, "Override one key of the scenario; null removes it")
        ->type_name("PATH=VALUE")
        ->allow_extra_args(false);
  }

  void add_scenario(CLI::App& command) {
    command.add_option("scenario", arguments_.subject, "A JSON file, or - for standard input")
        ->type_name("FILE")
        ->required();
    add_assignments(command);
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
    command.add_option("--sizes", arguments_.sizes, "Whole buffers, in bytes or with units; by default 1 KiB to 4 GiB")
        ->type_name("SIZE,...")
        ->delimiter(',')
        ->allow_extra_args(false);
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

  void add_list() {
    CLI::App& command = add_command("list", "List the built-in presets", list_command, R"(
  steptime list
  steptime list gpus)");
    command.add_option("kind", arguments_.subject,
                       "models, gpus, systems, fabrics, transports, frameworks or optimizers");
  }

  const Console& console_;
  CLI::App program_{"Predicts the step time and memory of distributed training, and says why.", "steptime"};
  Arguments arguments_;
};

}  // namespace

int run_command_line(const std::vector<std::string>& words, const Console& console) {
  const auto complain = [&](std::string_view message, ExitStatus status) {
    console.errors << "steptime: " << message << '\n';
    return status;
  };
  try {
    const int status = CommandLine(console).run(words);
    return console.output.flush() ? status : complain("cannot write to standard output", failed);
  } catch (const InputError& error) {
    return complain(error.what(), bad_input);
  } catch (const std::bad_alloc&) {
    return complain("out of memory", failed);
  } catch (const std::exception& error) {
    return complain(error.what(), failed);
  }
}

}  // namespace steptime
