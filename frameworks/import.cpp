#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "core/yaml.hpp"
#include "frameworks/importers.hpp"
#include "frameworks/load.hpp"
#include "frameworks/translation.hpp"
#include "models/model_reader.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::frameworks {
namespace {

/// Where two tools' configs disagree, the tool that is listed first here wins.
enum class Tool { steptime, deepspeed, axolotl, accelerate };

struct Config {
  Tool tool;
  Value document;
};

/// Returns the tool that a config belongs to, if steptime recognises that tool but cannot import from it.
std::optional<std::string_view> unread_tool(const Value& document) {
  const auto has = [&](std::string_view key) { return document.member(key).has_value(); };
  if (has("model") && document.member("model")->json().contains("_component_")) return "torchtune";
  for (const auto& [tool, keys] : std::vector<std::pair<std::string_view, Names>>{
           {"LLaMA-Factory", {"cutoff_len", "finetuning_type", "dist_config", "peft_config"}},
           {"ms-swift", {"train_type", "tuner_type", "sft_type"}},
           {"NeMo", {"exp_manager"}},
           {"Megatron", {"tensor_model_parallel_size", "pipeline_model_parallel_size"}},
           {"Trainer or TRL", {"model_name_or_path", "per_device_train_batch_size"}}}) {
    if (std::ranges::any_of(keys, has)) return tool;
  }
  return std::nullopt;
}

[[noreturn]] void refuse_tool(const std::string& file, std::string_view tool) {
  throw InputError(
      fmt::format("{}: looks like a {} config, which steptime does not read yet; write a scenario for it, as "
                  "docs/importing.md shows",
                  file, tool));
}

Config recognise(const NamedText& file) {
  if (file.name.ends_with(".toml")) refuse_tool(file.name, "torchtitan");
  const bool is_json = file.looks_like_json() || trimmed(file.text).empty();
  const Value document(is_json ? parse_json(file.text, file.name) : parse_yaml(file.text, file.name),
                       {file.name, std::filesystem::path(file.name).parent_path()});
  const auto has_any = [&](const Names& keys) {
    return std::ranges::any_of(keys, [&](std::string_view key) { return document.member(key).has_value(); });
  };
  const std::string refusal =
      "is not a DeepSpeed, Accelerate or Axolotl config, nor a scenario or a model's config.json";
  if (!document.is_object()) document.fail(refusal);
  if (has_any({"base_model"})) return {Tool::axolotl, document};
  if (const std::optional<std::string_view> tool = unread_tool(document)) refuse_tool(file.name, *tool);
  if (has_any({"sequence_len"})) return {Tool::axolotl, document};
  if (has_any({"distributed_type", "compute_environment", "num_processes"})) return {Tool::accelerate, document};
  if (is_deepspeed_config(document)) return {Tool::deepspeed, document};
  if (has_any({"model_type"}) && !has_any({"model"}))
    return {Tool::steptime, Value(Json{{"model", file.name}}, {file.name})};
  if (!has_any({"model", "cluster", "training", "parallel", "software"})) document.fail(refusal);
  for (const auto& [key, value] : document.members()) {
    if (std::ranges::count(sim::scenario_keys().names(), key) == 0)
      document.fail(fmt::format("{}. As a scenario, it has the {}", refusal,
                                unknown_name("key", key, sim::scenario_keys().names())));
  }
  return {Tool::steptime, document};
}

class ConfigMerger {
 public:
  ConfigMerger(const std::vector<NamedText>& files, std::vector<std::string> assignments)
      : assignments_(std::move(assignments)) {
    for (const NamedText& file : files) configs_.push_back(recognise(file));
  }

  ImportedScenario merge(const std::filesystem::path& folder) && {
    // Accelerate launches Axolotl, and either config may name a DeepSpeed file. DeepSpeed comes last because its "auto"
    // sizes need the model.
    for (const Tool tool : {Tool::steptime, Tool::axolotl, Tool::accelerate, Tool::deepspeed}) {
      for (const Config& config : std::vector(configs_)) {
        if (config.tool == tool) translate(config);
      }
    }
    note_disagreements();
    note_replaced_objects();
    const Settings document = sim::scenario_settings(Value(completed(merged().json()), {"the scenario"}));
    list_needs(document);
    result_.inputs = document.named_files();
    for (const Config& config : configs_) result_.inputs.push_back(config.document.origin().name);
    Json ordered = Json::object();
    const Json moved = document.json(folder);
    for (const char* key : {"description", "software", "model", "cluster", "parallel", "training"}) {
      if (moved.contains(key)) ordered[key] = moved[key];
    }
    ordered.update(moved);
    result_.scenario = std::make_shared<Json>(std::move(ordered));
    return std::move(result_);
  }

 private:
  /// Returns everything that has been translated so far, with the assignments on top.
  Settings merged() const {
    Settings all = sim::scenario_settings(Value(Json::object(), {}));
    for (const auto& [tool, layer] : translated_) all = all.over(layer);
    return sim::scenario_settings(Value(all.json(), {"the scenario"}), assignments_);
  }

  /// Adds the settings that can be decided only once all the files are known.
  Json completed(Json scenario) {
    const Value document(scenario, {"the scenario"});
    Section root({document});
    if (fp32_by_default_ && !chooses_precision(root, sim::Software(root))) {
      scenario["training"]["precision"]["compute"] = "fp32";
      result_.notes.push_back(
          *fp32_by_default_ +
          ", so the job runs in fp32; if its script turns mixed precision on, set training.precision");
    }
    if (result_.not_modelled.empty()) return scenario;
    Json& list = scenario["not_modelled"];
    if (!list.is_null() && !list.is_array()) list = Json::array({list});
    for (const std::string& omission : result_.not_modelled) list.push_back(omission);
    return scenario;
  }

  std::optional<Count> hidden_size() const try {
    Section scenario(merged());
    const models::Model model = models::read_model(scenario);
    return model.hidden_size();
  } catch (const InputError&) {
    return std::nullopt;
  }

  void translate(const Config& config) {
    const auto& [tool, document] = config;
    Translation translation;
    if (tool == Tool::steptime) translation.scenario = document.json();
    if (tool == Tool::axolotl) {
      translate_axolotl(document, has_deepspeed(), translation);
      axolotl_ = translation;
    }
    if (tool == Tool::accelerate) translate_accelerate(document, axolotl_ ? &*axolotl_ : nullptr, translation);
    if (std::error_code error; tool == Tool::deepspeed && translate_deepspeed(document, hidden_size(), translation)) {
      const std::filesystem::path file = document.origin().name;
      const bool can_refer = document.path().empty() && std::filesystem::is_regular_file(file, error);
      if (can_refer) translation.set("parallel.deepspeed_config", file.filename().string());
      translation.notes.push_back(
          document.message(can_refer ? R"(its "auto" sizes depend on the model, so the scenario refers to this file)"
                                     : R"(without a model, its "auto" sizes take DeepSpeed's defaults)"));
    }
    if (translation.implied_accumulation) implied_accumulation_ = translation.implied_accumulation;
    if (translation.fp32_by_default) fp32_by_default_ = translation.fp32_by_default;
    translated_.emplace(tool, Value(translation.scenario, document.origin()));
    std::ranges::move(translation.not_modelled, std::back_inserter(result_.not_modelled));
    std::ranges::move(translation.notes, std::back_inserter(result_.notes));
    for (const Value& reference : translation.references) follow(reference);
  }

  bool has_deepspeed() const { return std::ranges::count(configs_, Tool::deepspeed, &Config::tool) > 0; }

  /// Loads the DeepSpeed config that another config names. Its path is relative to where the job is launched, which may
  /// be the working directory or the naming file's folder.
  void follow(const Value& reference) {
    if (has_deepspeed()) return;
    if (reference.is_object()) return configs_.push_back({Tool::deepspeed, reference});
    for (const std::filesystem::path& path : {reference.file_path(), std::filesystem::path(reference.text())}) {
      if (std::error_code error; std::filesystem::is_regular_file(path, error))
        return configs_.push_back({Tool::deepspeed, Value::from_file(path)});
    }
    result_.needs.push_back(reference.message(
        fmt::format("{} was not found; import it too, or the strategy will be wrong", reference.text())));
    result_.not_modelled.push_back(
        reference.message(fmt::format("all that {} sets, since it was not found", reference.text())));
  }

  void note_disagreements() {
    std::map<std::string, std::pair<Json, std::string>> first;
    for (const auto& [tool, layer] : translated_) {
      const Json leaves = leaves_of(layer.json());
      for (const auto& entry : leaves.items()) {
        const auto& [value, file] = first.try_emplace(entry.key(), entry.value(), layer.origin().name).first->second;
        if (value != entry.value())
          result_.notes.push_back(fmt::format("{}: {} from {} is taken, and not {} from {}", entry.key(),
                                              compact_text(value), file, compact_text(entry.value()),
                                              layer.origin().name));
      }
    }
  }

  void note_replaced_objects() {
    for (const std::string& assignment : assignments_) {
      const std::string key = key_of(assignment);
      const auto has_object = [&](const auto& entry) {
        const std::optional<Value> value = sim::scenario_settings(entry.second).stated(key);
        return value && value->is_object();
      };
      if (!value_of(assignment).is_string() || std::ranges::none_of(translated_, has_object)) continue;
      const KeyBase* declared = sim::scenario_keys().find(key);
      if (declared == nullptr || declared->group() == nullptr || declared->group()->shorthand().empty()) continue;
      result_.notes.push_back(
          fmt::format("--set {0} replaces all that the files say of it; set {0}.{1} to keep the rest", key,
                      declared->group()->shorthand()));
    }
  }

  void list_needs(const Settings& document) {
    const std::size_t before = result_.needs.size();
    const auto need = [&](bool is_given, const char* what) {
      if (!is_given) result_.needs.emplace_back(what);
    };
    need(document.stated("model").has_value(), "the model, as in --set model=llama-3-8b");
    need(sim::names_gpu(document),
         "the GPU, as in --set cluster.gpu=h100-sxm, or a system, as in --set cluster.preset=dgx-h100");
    need(document.stated("model") || document.stated("training.sequence_length"),
         "for a language model, --set training.sequence_length=4096");
    if (!document.stated("cluster.gpus_per_node") && !document.stated("cluster.preset") &&
        !document.root().json().value("cluster", Json()).is_string())
      result_.notes.emplace_back(
          "nothing gives the count of GPUs, so it is one; see cluster.nodes and cluster.gpus_per_node");
    if (!document.stated("training.micro_batch"))
      result_.notes.emplace_back("nothing gives training.micro_batch, so it is 1");
    if (!document.stated("training.precision"))
      result_.notes.emplace_back("nothing gives training.precision, so it is bf16, or fp16 on a GPU without that");
    try {
      sim::Reading reading;
      if (result_.needs.size() > before && document.stated("model")) {
        Section scenario(document);
        models::read_model(scenario);
      } else if (result_.needs.size() == before) {
        const Count accumulation = load_scenario(document, reading).training.accumulation;
        if (const auto warning = accumulation_warning(implied_accumulation_, accumulation))
          result_.notes.push_back(warning->text());
      }
      std::ranges::move(texts_of(reading.warnings), std::back_inserter(result_.notes));
    } catch (const InputError& error) {
      result_.needs.emplace_back(error.what());
    }
  }

  std::vector<Config> configs_;
  std::vector<std::string> assignments_;
  std::multimap<Tool, Value> translated_;
  std::optional<Translation> axolotl_;
  std::optional<Value> implied_accumulation_;
  std::optional<std::string> fp32_by_default_;
  ImportedScenario result_;
};

}  // namespace

ImportedScenario import_configs(const std::vector<NamedText>& files, const std::vector<std::string>& assignments,
                                const std::filesystem::path& folder) {
  return ConfigMerger(files, assignments).merge(folder);
}

}  // namespace steptime::frameworks
