#include "frameworks/export.hpp"

#include <algorithm>
#include <cmath>

#include <boost/crc.hpp>
#include <fmt/ranges.h>

#include "frameworks/config_file.hpp"
#include "frameworks/import.hpp"
#include "frameworks/load.hpp"
#include "frameworks/settings_text.hpp"
#include "frameworks/translation.hpp"
#include "frameworks/writers.hpp"
#include "models/families/hub.hpp"

namespace steptime::frameworks {
namespace {

struct Target {
  std::string_view name;
  Tool tool;
  Syntax syntax;
  void (*write)(SettingsSheet&);
};

constexpr std::array<Target, 9> targets{{{"transformers", Tool::transformers, Syntax::yaml, write_transformers},
                                         {"trl", Tool::trl, Syntax::yaml, write_trl},
                                         {"axolotl", Tool::axolotl, Syntax::yaml, write_axolotl},
                                         {"llama-factory", Tool::llama_factory, Syntax::yaml, write_llama_factory},
                                         {"torchtitan", Tool::torchtitan, Syntax::recipe, write_torchtitan_recipe},
                                         {"torchtitan-toml", Tool::torchtitan, Syntax::toml, write_torchtitan_toml},
                                         {"megatron", Tool::megatron, Syntax::shell, write_megatron},
                                         {"deepspeed", Tool::deepspeed, Syntax::json, write_deepspeed},
                                         {"accelerate", Tool::accelerate, Syntax::yaml, write_accelerate}}};

constexpr std::string_view checksum_mark = "Version 1, checksum ";
constexpr std::size_t checksum_digits = 8;

/// Fills in the CRC-32 that the text has while the checksum's own digits are zeros.
std::string with_checksum(std::string text) {
  const std::size_t digits = text.find(checksum_mark) + checksum_mark.size();
  text.replace(digits, checksum_digits, checksum_digits, '0');
  boost::crc_32_type checksum;
  checksum.process_bytes(text.data(), text.size());
  return text.replace(digits, checksum_digits, fmt::format("{:08x}", checksum.checksum()));
}

/// Returns the modules that have adapters: by their last names if those pick the same modules, and otherwise in full.
Json adapted_modules(const sim::Scenario& scenario) {
  models::Lora lora = scenario.training.workload.fine_tuning.lora.value();
  const std::vector<std::string> whole = scenario.model.modules_with(lora, ".lora_A");
  std::vector<std::string>& endings = lora.targets;
  endings.clear();
  for (const std::string& name : whole) {
    if (std::string ending = name.substr(name.rfind('.') + 1); std::ranges::count(endings, ending) == 0)
      endings.push_back(std::move(ending));
  }
  return scenario.model.modules_with(lora, ".lora_A") == whole ? endings : whole;
}

Json recompute_leaf(const sim::Scenario& scenario, const Json& written) {
  const sim::Recomputation& recomputation = scenario.training.recomputation;
  const bool is_eager = scenario.training.workload.attention == models::Attention::eager;
  if (recomputation.kind == sim::Recompute::attention && !is_eager) return "none";
  if (recomputation.kind != sim::Recompute::full) return written;
  const double layers = scenario.model.layer_count();
  const double share = std::round(recomputation.fraction * layers) / layers;
  return share == 1 ? Json("full") : share == 0 ? Json("none") : Json(share);
}

/// Returns how a job trains, with one spelling for each thing that a scenario can say in several ways.
Json job_leaves(const sim::Scenario& scenario, const Json& resolved) {
  const sim::Parallelism& parallel = scenario.parallel;
  Json leaves = leaves_of({{"software", resolved.at("software")},
                           {"parallel", resolved.at("parallel")},
                           {"training", resolved.at("training")}});
  for (const char* key :
       {"training.global_batch", "parallel.first_stage_layers", "parallel.last_stage_layers", "parallel.stage_layers"})
    leaves.erase(key);
  leaves["training.accumulation"] = scenario.training.accumulation;
  leaves["training.recompute"] = recompute_leaf(scenario, leaves.value("training.recompute", Json()));
  if (const std::optional<Bytes> size = scenario.training.optimizer.embedding_state_size)
    leaves["training.optimizer.embedding_state_size"] = to_text(*size);
  if (parallel.stages() > 1) leaves["parallel.stage_layers"] = parallel.pipeline.layers;
  const auto drop_if = [&](bool is_idle, const Names& paths) {
    for (const std::string_view path : is_idle ? paths : Names()) leaves.erase(std::string(path));
  };
  drop_if(parallel.stages() == 1, {"parallel.virtual_stages", "parallel.schedule"});
  drop_if(parallel.mesh.size(models::Axis::tensor) == 1, {"parallel.sequence_parallel", "parallel.tensor_overlap"});
  drop_if(!scenario.training.workload.mean_sequence_length,
          {"training.packing", "training.mask_packed_samples", "training.pad_to_length"});
  if (leaves.contains("parallel.shard_group")) leaves["parallel.shard_group"] = parallel.shard_ranks();
  if (parallel.framework.sharding == sim::Sharding::parameters) {
    leaves["parallel.strategy"] = parallel.framework.name == "deepspeed" ? "zero3" : "fsdp";
    const std::optional<int> ranks = parallel.reshard_ranks();
    leaves["parallel.reshard_after_forward"] =
        !ranks || ranks == parallel.shard_ranks() ? Json(ranks.has_value()) : Json(*ranks);
  }
  if (scenario.training.workload.fine_tuning.lora) leaves["training.lora.targets"] = adapted_modules(scenario);
  return leaves;
}

/// Adds what the writers need besides: the totals, and the kernel that the user left to the software.
Json writers_leaves(Json leaves, const Settings& written, const sim::Scenario& scenario) {
  leaves["training.global_batch"] = scenario.global_batch();
  leaves["training.packing"] = scenario.training.workload.is_packed;
  if (const std::optional<Value> stated = written.stated("training.attention");
      !stated || stated->spelling() == "flash")
    leaves["training.attention"] = "flash";
  const std::optional<Value> epochs = written.stated("job.epochs");
  if (epochs && (written.stated("job.samples") || !scenario.training_run.value().samples)) {
    leaves["job.epochs"] = epochs->json();
  } else if (scenario.training_run && scenario.training_run->samples) {
    leaves["job.steps"] =
        std::llround(std::min(1e14, std::ceil(*scenario.training_run->samples / real(scenario.global_batch()))));
  }
  return leaves;
}

/// Returns what from_pretrained would load the model by.
std::string pretrained_name(const Settings& written) {
  const Json model = written.json(std::nullopt).at("model");
  const Json reference = model.is_object() ? model.value("config", model.value("preset", Json())) : model;
  const std::string name = reference.is_string() ? reference.get<std::string>() : "";
  if (const std::optional<std::string> id = models::hub_id_of_preset(name)) return *id;
  const std::filesystem::path path(name);
  if (path.filename() == "config.json" && path.parent_path().has_filename()) return path.parent_path().string();
  return models::is_hub_id(name) || written.files().kind_of(path) == Files::Kind::folder ? name : "YOUR_MODEL";
}

bool has_same_layers(const models::Model& one, const models::Model& other) {
  const auto outline = [](const models::Model& model) {
    const models::Graph graph = model.outline();
    std::size_t operators = 0;
    for (const models::Block& block : graph.blocks) operators += block.operators.size();
    std::vector<Count> details;
    if (const auto* transformer = model.transformer()) {
      details = {Count{transformer->parallel_branches}, Count{transformer->norm_after_residual},
                 Count{transformer->capped_logits}};
      for (const models::Layer& layer : transformer->layers) {
        if (const auto* attention = layer.find<models::SelfAttention>()) details.push_back(attention->shape.window);
      }
    }
    return std::tuple(model.shape(), graph.parameters(), operators, details);
  };
  return outline(one) == outline(other);
}

bool is_under(std::string_view path, const Json& prefixes) {
  return std::ranges::any_of(prefixes, [&](const Json& entry) {
    const auto& prefix = entry.get_ref<const std::string&>();
    return path == prefix || path.starts_with(prefix + '.');
  });
}

class Exporter {
 public:
  Exporter(const Settings& written, const sim::Scenario& scenario, const sim::Reading& reading)
      : written_(written),
        resolved_(*reading.resolved),
        leaves_(job_leaves(scenario, resolved_)),
        sheet_{scenario, writers_leaves(leaves_, written, scenario), pretrained_name(written)} {
    if (scenario.training.allocator == sim::AllocatorKind::expandable)
      sheet_.environment.emplace_back("PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
  }

  LaunchSettings export_to(const Target& target) && {
    target.write(sheet_);
    settings_ = {.tool = std::string(tools.name(target.tool)),
                 .keys = leaves_of(sheet_.keys),
                 .environment = sheet_.environment};
    Json elsewhere = tool_catalog().load(settings_.tool).json().value("set_elsewhere", Json::array());
    for (const char* key : {"mean_sequence_length", "routing", "images_per_sample", "image_size"})
      elsewhere.push_back(fmt::format("training.{}", key));
    const topologies::Cluster& cluster = sheet_.scenario.platform.cluster;
    if (target.tool != Tool::megatron && target.tool != Tool::accelerate)
      settings_.assumptions = {assignment("cluster.nodes", cluster.nodes.size()),
                               assignment("cluster.gpus_per_node", cluster.nodes.front().gpus)};
    for (const char* key : {"software", "model", "training.sequence_length"}) {
      const Json value =
          key == std::string_view("model") ? written_.json(std::nullopt).at(key) : leaves_.value(key, Json());
      if (is_under(key, elsewhere) && !value.is_null()) settings_.assumptions.push_back(assignment(key, value));
    }

    std::vector<std::string> given{assignment("cluster", resolved_.at("cluster"))};
    std::optional<Launched> launched = assume_the_rest(target, given, elsewhere);
    if (!launched || !has_same_layers(launched->model, sheet_.scenario.model)) {
      settings_.left_out.push_back(given.emplace_back(assignment("model", resolved_.at("model"))));
      launched = assume_the_rest(target, given, elsewhere);
    }
    for (const auto& [path, setting] : differences(launched ? launched->leaves : Json::object()))
      settings_.left_out.push_back(setting);
    settings_.text = with_checksum(text(target));
    return std::move(settings_);
  }

  /// A loop's calls cannot be imported, so its writer lists the keys that they express, and those alone are read again.
  LaunchSettings export_loop() && {
    const LoopCalls calls = write_pytorch(sheet_);
    settings_ = {.tool = "pytorch", .environment = sheet_.environment};
    std::vector<std::string> given{assignment("cluster", resolved_.at("cluster")),
                                   assignment("model", resolved_.at("model"))};
    for (const auto& leaf : leaves_.items()) {
      if (calls.expressed.contains(leaf.key()) || leaf.key() == "training.allocator")
        given.push_back(assignment(leaf.key(), leaf.value()));
    }
    const std::optional<Launched> launched = load(Json::object(), given);
    for (const auto& [path, setting] : differences(launched ? launched->leaves : Json::object()))
      settings_.left_out.push_back(setting);
    sheet_.instructions = {"These are the calls for a training loop of your own.",
                           fmt::format("Launch: {} YOUR_SCRIPT", torchrun_words(sheet_))};
    settings_.text =
        with_checksum(fmt::format("# {}\n{}\n", fmt::join(comments(), "\n# "), fmt::join(calls.lines, "\n")));
    return std::move(settings_);
  }

 private:
  struct Launched {
    models::Model model;
    Json leaves;
  };

  static std::string assignment(std::string_view path, const Json& value) {
    return fmt::format("{}={}", path, inline_text(value));
  }

  std::optional<Launched> load(Json document, const std::vector<std::string>& given) const try {
    sim::Reading reading;
    sim::Scenario scenario = load_scenario(
        sim::scenario_settings(Value(std::move(document), {"the settings"}), given, written_.files()), reading);
    Json leaves = job_leaves(scenario, *reading.resolved);
    return Launched{std::move(scenario.model), std::move(leaves)};
  } catch (const InputError&) {
    return std::nullopt;
  }

  std::optional<Launched> import_again(const Target& target, const std::vector<std::string>& given) const try {
    return load(import_configs(
                    {.files = {{"the settings", text(target)}}, .assignments = given, .named_files = &written_.files()})
                    .scenario,
                {});
  } catch (const InputError&) {
    return std::nullopt;
  }

  /// Adds an assumption for each difference that lies `elsewhere` than in the tool's file, and returns the job then.
  /// One assumption may change the default of another key, so this goes round until it finds nothing new.
  std::optional<Launched> assume_the_rest(const Target& target, const std::vector<std::string>& given,
                                          const Json& elsewhere) {
    std::vector<std::string>& assumptions = settings_.assumptions;
    for (;;) {
      std::optional<Launched> launched = import_again(target, given);
      if (!launched) return launched;
      const std::size_t known = assumptions.size();
      for (const auto& [path, setting] : differences(launched->leaves)) {
        if (is_under(path, elsewhere) && std::ranges::count(assumptions, setting) == 0) assumptions.push_back(setting);
      }
      if (assumptions.size() == known) return launched;
    }
  }

  /// Returns the paths at which the launched job differs, each with the assignment that would mend it. A flag that is
  /// off is the same as an absent one.
  std::vector<std::pair<std::string, std::string>> differences(const Json& launched) const {
    Json all = leaves_;
    if (launched.value("training.fp32_embeddings", false)) all.emplace("training.fp32_embeddings", false);
    std::vector<std::pair<std::string, std::string>> found;
    for (const auto& leaf : all.items()) {
      if (launched.value(leaf.key(), Json(false)) != leaf.value())
        found.emplace_back(leaf.key(), assignment(leaf.key(), leaf.value()));
    }
    return found;
  }

  std::vector<std::string> comments() const {
    std::vector<std::string> lines{
        fmt::format("{}{}. {}{}", export_mark, settings_.tool, checksum_mark, std::string(checksum_digits, '0'))};
    std::ranges::copy(sheet_.instructions, std::back_inserter(lines));
    if (sheet_.scenario.platform.cluster.nodes.size() > 1 && settings_.tool != "deepspeed" &&
        settings_.tool != "accelerate")
      lines.emplace_back("Run it on every node, with the rendezvous that torchrun needs.");
    for (const std::string& variable : settings_.environment)
      lines.push_back(fmt::format("{}{}", environment_mark, variable));
    for (const std::string& setting : settings_.assumptions)
      lines.push_back(fmt::format("{}{}", assumption_mark, setting));
    for (const std::string& setting : settings_.left_out) lines.push_back("Cannot express: " + setting);
    return lines;
  }

  std::string text(const Target& target) const { return settings_text(target.syntax, sheet_, comments()); }

  const Settings& written_;
  const Json& resolved_;
  Json leaves_;
  SettingsSheet sheet_;
  LaunchSettings settings_;
};

}  // namespace

bool SettingsSheet::has_even_chunks() const {
  return std::ranges::adjacent_find(parallel.pipeline.layers, std::not_equal_to()) == parallel.pipeline.layers.end();
}

Count SettingsSheet::recomputed_layers() const {
  return std::lround(training.recomputation.fraction * real(scenario.model.layer_count()));
}

std::string_view torch_dtype(NumberFormat format) {
  return format == NumberFormat::bf16 ? "bfloat16" : format == NumberFormat::fp16 ? "float16" : "float32";
}

std::optional<std::string_view> torch_schedule(const sim::Pipeline& pipeline) {
  const std::string_view name = pipeline.schedule.name;
  if (name == "1f1b") return pipeline.virtual_stages > 1 ? "Interleaved1F1B" : "1F1B";
  if (name == "gpipe") return "GPipe";
  if (name == "zero-bubble") return "InterleavedZeroBubble";
  if (name == "dualpipe") return "DualPipeV";
  return std::nullopt;
}

std::string torchrun_words(const SettingsSheet& sheet) {
  const topologies::Cluster& cluster = sheet.scenario.platform.cluster;
  return fmt::format("torchrun --nnodes {} --nproc-per-node {}", cluster.nodes.size(), cluster.nodes.front().gpus);
}

Names export_targets() {
  Names names;
  for (const Target& target : targets) names.push_back(target.name);
  names.emplace_back("pytorch");
  return names;
}

LaunchSettings export_settings(const Settings& written, const sim::Scenario& scenario, const sim::Reading& reading,
                               std::string_view target) {
  const std::size_t index = index_of_name("tool", target, export_targets());
  const bool is_loop = index == targets.size();
  if (is_loop && scenario.parallel.framework.name == "deepspeed")
    return export_settings(written, scenario, reading, "deepspeed");
  Exporter exporter(written, scenario, reading);
  return is_loop ? std::move(exporter).export_loop() : std::move(exporter).export_to(targets[index]);
}

LaunchSettings launch_settings(const Settings& written, const sim::Scenario& scenario, const sim::Reading& reading) {
  const std::string& software = scenario.software.name();
  const std::string& framework = scenario.parallel.framework.name;
  if (std::ranges::count(scenario.software.frameworks(), framework) == 0 || framework == "ideal" ||
      ((software == "megatron" || software == "torchtitan") && !scenario.model.reads_sequences()))
    return {software};
  return export_settings(written, scenario, reading, software);
}

std::vector<LaunchSettings> launch_files(const Settings& written, const sim::Scenario& scenario,
                                         const sim::Reading& reading) {
  std::vector<LaunchSettings> files{launch_settings(written, scenario, reading)};
  const std::vector<Value> launchers = scenario.software.entries("launcher");
  if (files.front().left_out.empty() || launchers.empty()) return files;
  LaunchSettings launcher = export_settings(written, scenario, reading, launchers.front().text());
  const auto is_supplied = [&](const std::string& setting) {
    return key_of(setting).starts_with("parallel.") &&
           std::ranges::count(launcher.left_out, setting) + std::ranges::count(launcher.assumptions, setting) == 0;
  };
  if (std::erase_if(files.front().left_out, is_supplied) > 0) files.push_back(std::move(launcher));
  return files;
}

bool is_unedited_export(const std::string& text) {
  return text.find(checksum_mark) != std::string::npos && with_checksum(text) == text;
}

std::vector<std::string> edits_between(const LaunchSettings& before, const LaunchSettings& after) {
  const auto added = [](const std::vector<std::string>& old, std::vector<std::string> now) {
    std::erase_if(now, [&](const std::string& each) { return std::ranges::count(old, each) > 0; });
    return now;
  };
  if (before.tool != after.tool || !added(before.left_out, after.left_out).empty() ||
      !added(before.assumptions, after.assumptions).empty())
    return {};
  const Syntax syntax = before.tool == "megatron"     ? Syntax::shell
                        : before.tool == "torchtitan" ? Syntax::recipe
                                                      : Syntax::yaml;
  std::vector<std::string> edits = added(before.environment, after.environment);
  Json all = after.keys;
  for (const auto& key : before.keys.items()) all.emplace(key.key(), Json());
  for (const auto& key : all.items()) {
    if (before.keys.value(key.key(), Json()) != key.value()) edits.push_back(edit_text(syntax, key.key(), key.value()));
  }
  return edits;
}

}  // namespace steptime::frameworks
