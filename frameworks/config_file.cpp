#include "frameworks/config_file.hpp"

#include <algorithm>

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/ranges.h>

#include "core/plain_text.hpp"
#include "core/yaml.hpp"
#include "frameworks/importers.hpp"
#include "frameworks/toml.hpp"
#include "frameworks/words.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::frameworks {
namespace {

constexpr std::string_view no_known_config =
    "is not a scenario, a model's config.json, a training log, or a config of a tool that `steptime import --help` "
    "lists";

bool has_any(const Value& document, const Names& keys) {
  return std::ranges::any_of(keys, [&](std::string_view key) { return document.member(key).has_value(); });
}

/// Returns the tool that a config belongs to, if steptime recognises that tool but cannot import from it.
std::optional<std::string_view> unread_tool(const Value& document) {
  if (document.json().value("model", Json()).contains("_component_")) return "torchtune";
  if (has_any(document, {"train_type", "tuner_type", "sft_type"})) return "ms-swift";
  if (has_any(document, {"exp_manager"})) return "NeMo";
  return std::nullopt;
}

/// Returns the tool of a file that goes beside the training program's own config.
std::optional<Tool> companion_tool(const Value& document) {
  if (has_any(document, {"base_model", "model_name_or_path", "per_device_train_batch_size"})) return std::nullopt;
  if (has_any(document, {"distributed_type", "compute_environment", "num_processes"})) return Tool::accelerate;
  if (is_deepspeed_config(document)) return Tool::deepspeed;
  const Names own = sim::scenario_keys().names();
  const auto members = document.members();
  if (!members.empty() &&
      std::ranges::all_of(members, [&](const auto& each) { return std::ranges::count(own, each.first) > 0; }))
    return Tool::steptime;
  return std::nullopt;
}

Tool training_tool(const Value& document) {
  if (has_any(document, {"base_model", "sequence_len"})) return Tool::axolotl;
  if (has_any(document, {"cutoff_len", "finetuning_type", "dist_config", "peft_config", "template"}))
    return Tool::llama_factory;
  if (has_any(document, {"tensor_model_parallel_size", "pipeline_model_parallel_size"})) return Tool::megatron;
  if (has_any(document, {"model_name_or_path", "per_device_train_batch_size"})) {
    // Transformers' example scripts name a data set too, but have keys of their own for the length.
    const bool is_trl = has_any(document, {"max_length", "packing", "use_peft", "beta", "max_prompt_length", "datasets",
                                           "dataset_mixture", "dataset_num_proc", "dataset_text_field", "loss_type"}) ||
                        (has_any(document, {"dataset_name"}) && !has_any(document, {"block_size", "do_train"}));
    return is_trl ? Tool::trl : Tool::transformers;
  }
  if (has_any(document, {"model", "cluster", "training", "parallel", "software"})) {
    const Names own = sim::scenario_keys().names();
    for (const auto& [key, value] : document.members()) {
      if (std::ranges::count(own, key) == 0)
        document.fail(fmt::format("{}. As a scenario, it has the {}", no_known_config, unknown_name("key", key, own)));
    }
  }
  document.fail(no_known_config);
}

/// Returns the comments of a file that `export` wrote, from the one that names its tool, or else nothing.
std::vector<std::string> exported_comments(const std::vector<std::string>& lines) {
  std::vector<std::string> comments;
  for (const std::string& line : lines) {
    std::string_view text = trimmed(line);
    std::string comment;
    if (text.starts_with("# ")) comment = text.substr(2);
    // JSON has no comments, so DeepSpeed's are a list of strings.
    if (text.ends_with(',')) text.remove_suffix(1);
    if (const Json string = text.starts_with('"') ? python_literal(text) : Json(); string.is_string())
      comment = string.get<std::string>();
    if (comment.starts_with(export_mark) || !comments.empty()) comments.push_back(std::move(comment));
  }
  return comments;
}

bool has_line(const std::vector<std::string>& lines, std::string_view start) {
  return std::ranges::any_of(lines, [&](const std::string& line) { return trimmed(line).starts_with(start); });
}

Config parse_config(const NamedText& file, const std::vector<std::string>& lines, std::optional<Tool> stated) {
  const Origin origin{file.name, std::filesystem::path(file.name).parent_path()};
  if (file.name.ends_with(".toml") || has_line(lines, "[training]") || has_line(lines, "[parallelism]"))
    return {Tool::torchtitan, Value(parse_flat_toml(file), origin)};
  if (has_line(lines, "from torchtitan"))
    return {Tool::torchtitan, Value(at_place(file.name, [&] { return parse_recipe(lines); }), origin)};
  const bool has_megatron_words = file.text.find("--micro-batch-size") != std::string::npos;
  if (file.text.starts_with("#!") || has_line(lines, "--micro-batch-size") || file.name.ends_with(".sh") ||
      trimmed(file.text).starts_with("torchrun ") ||
      (trimmed(file.text).starts_with("--") && !trimmed(file.text).starts_with("---"))) {
    const std::vector<std::string> words =
        at_place(file.name, [&] { return split_words(fmt::format("{}", fmt::join(lines, "\n"))); });
    if (!stated && !has_megatron_words) throw InputError(file.name + ": is a command line; name its tool with --from");
    return read_command(words, stated.value_or(Tool::megatron), origin);
  }
  if (file.text.starts_with("PK\x03\x04"))
    throw InputError(file.name + ": is an archive or a pickle. For training_args.bin, save its to_json_string()");

  const bool is_json = file.looks_like_json() || trimmed(file.text).empty();
  const Value document(is_json ? parse_json(file.text, file.name) : parse_yaml(file.text, file.name), origin);
  if (!document.is_object()) document.fail(no_known_config);
  if (const std::optional<std::string_view> tool = unread_tool(document))
    document.fail(
        fmt::format("looks like a config of {}, which steptime does not read; write a scenario for it", *tool));
  if (const std::optional<Tool> tool = companion_tool(document)) return {*tool, document};
  if (has_any(document, {"model_type"}) &&
      !has_any(document, {"model", "base_model", "model_name_or_path", "sequence_len"}))
    return {Tool::steptime, Value(Json{{"model", file.name}}, {file.name})};
  if (stated) return {*stated, document};
  Config config{training_tool(document), document};
  if (config.tool == Tool::trl || config.tool == Tool::transformers)
    config.notes.push_back(document.message(
        fmt::format("is taken for {}, whose defaults apply; if it is not, give --from", tools.name(config.tool))));
  return config;
}

/// Returns a launcher's count, which the program's name may follow as if it were a second value.
std::optional<Count> take_count(Json& options, const Names& keys) {
  std::optional<Count> count;
  for (const std::string_view key : keys) {
    Json value = options.value(std::string(key), Json());
    options.erase(std::string(key));
    if (value.is_array() && !value.empty()) value = Json(value.front());
    if (!count && value.is_number_integer() && value >= 1 && value <= max_ranks) count = value.get<Count>();
  }
  return count;
}

/// Takes the options of torchrun, srun, DeepSpeed's launcher and Accelerate's out of the program's own.
void take_launcher(Json& options, Config& config) {
  const std::optional<Count> nodes = take_count(options, {"nnodes", "num_nodes", "num_machines", "nodes"});
  std::optional<Count> gpus =
      take_count(options, {"nproc_per_node", "num_gpus", "ngpu", "gpus_per_node", "ntasks_per_node"});
  const std::optional<Count> processes = take_count(options, {"num_processes"});
  if (processes && nodes && !gpus) gpus = divide_up(*processes, *nodes);
  if (!gpus) config.processes = processes;
  if (nodes) config.assumptions.push_back(fmt::format("cluster.nodes={}", *nodes));
  if (gpus) config.assumptions.push_back(fmt::format("cluster.gpus_per_node={}", *gpus));
  take_count(options, {"node_rank", "master_addr", "master_port", "rdzv_backend", "rdzv_endpoint", "rdzv_id",
                       "rdzv_conf", "standalone", "max_restarts", "local_ranks_filter", "role", "tee", "redirects",
                       "hostfile", "machine_rank", "main_process_ip", "main_process_port"});
  for (const char* key : {"config_file", "accelerate_config"}) {
    const std::optional<Value> file = Value(options, config.document.origin()).member(key);
    if (!file) continue;
    const Value name = file->is_list() && !file->elements().empty() ? file->elements().front() : *file;
    config.launcher_file = name.file_path();
    options.erase(key);
  }
}

/// Reads the words that are no options: variables, overrides in the form key=value, and the names of programs and
/// files.
void take_other_words(CommandWords& read, Config& config) {
  const bool is_titan = config.tool == Tool::torchtitan;
  for (std::size_t index = 0; index < read.others.size(); ++index) {
    const std::string& word = read.others[index];
    if (const auto assumption = allocator_assumption(word)) config.assumptions.push_back(*assumption);
    if (word == "-N" && index + 1 < read.others.size()) read.options["nodes"] = python_literal(read.others[index + 1]);
    if (const std::size_t sign = word.find('='); sign != std::string::npos) {
      const std::string name = word.substr(0, sign);
      const std::string lower = boost::to_lower_copy(name);
      const Json value = python_literal(word.substr(sign + 1));
      if (name == "CONFIG_FILE" && is_titan) read.options["job.config_file"] = value;
      if (name == lower || name == "NNODES" || name == "NPROC_PER_NODE" || name == "NGPU") read.options[lower] = value;
      check_count(length(read.options), max_options, "options");
    } else if (word.ends_with(".py") || word == "sft" || word == "dpo" || word == "reward" || word == "grpo" ||
               word == "kto") {
      // The program's name may say what is trained, as in pretrain_bert.py or `trl dpo`.
      read.options[program_key] = std::filesystem::path(word).stem().string();
    } else if (word.ends_with(".yaml") || word.ends_with(".yml")) {
      read.options["config"] = word;
    }
  }
}

}  // namespace

std::optional<std::string> allocator_assumption(std::string_view setting) {
  if (setting.find("expandable_segments:True") != std::string::npos) return "training.allocator=expandable";
  if (setting.find("expandable_segments:False") != std::string::npos) return "training.allocator=default";
  return std::nullopt;
}

Config read_command(const std::vector<std::string>& words, Tool tool, const Origin& origin) {
  CommandWords read = at_place(origin.name, [&] { return read_words(words); });
  Config config{tool, Value(Json::object(), origin)};
  if (!is_software(tool))
    config.document.fail(fmt::format("{} is read from its file, not from words", tools.name(tool)));
  at_place(origin.name, [&] { take_other_words(read, config); });
  take_launcher(read.options, config);
  Json all = Json::object();
  const char* file_key = tool == Tool::torchtitan ? "job.config_file" : "config";
  if (const std::optional<Value> file = Value(read.options, origin).member(file_key)) {
    const NamedText text{file->file_path().string(), file->located([&] { return read_text_file(file->file_path()); })};
    all = tool == Tool::torchtitan ? parse_flat_toml(text) : parse_yaml(text.text, text.name);
    if (!all.is_object()) file->fail("names a file that has no keys");
    config.files.push_back(text.name);
    read.options.erase(file_key);
  }
  for (const auto& option : read.options.items()) {
    // HfArgumentParser turns a flag off by "no" before its name.
    const bool is_negated = tool < Tool::torchtitan && option.key().starts_with("no_") && option.value() == true;
    all[option.key().substr(is_negated ? 3 : 0)] = is_negated ? Json(false) : option.value();
  }
  if (all.empty()) config.document.fail("has no options");
  config.document = Value(std::move(all), origin);
  return config;
}

Config read_config_file(const NamedText& file, std::optional<Tool> stated) {
  const std::vector<std::string> lines = at_place(file.name, [&] { return lines_of(file.text); });
  const std::vector<std::string> comments = exported_comments(lines);
  if (!comments.empty() && !stated) {
    const std::string name =
        comments.front().substr(export_mark.size(), comments.front().find('.') - export_mark.size());
    if (name == "pytorch") throw InputError(file.name + ": is Python for a loop of your own, which cannot be imported");
    stated = at_place(file.name, [&] { return tools.parse(name); });
  }
  Config config = parse_config(file, lines, stated);
  for (const std::string& comment : comments) {
    if (comment.starts_with(assumption_mark)) config.assumptions.push_back(comment.substr(assumption_mark.size()));
    if (const auto assumption = comment.starts_with(environment_mark) ? allocator_assumption(comment) : std::nullopt)
      config.assumptions.push_back(*assumption);
  }
  return config;
}

}  // namespace steptime::frameworks
