#include "frameworks/import.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "frameworks/config_file.hpp"
#include "frameworks/importers.hpp"
#include "frameworks/load.hpp"
#include "frameworks/training_log.hpp"
#include "frameworks/translation.hpp"
#include "models/model_reader.hpp"
#include "sim/scenario/scenario.hpp"
#include "topologies/catalogs.hpp"

namespace steptime::frameworks {
namespace {

void translate_software(const Config& config, Translation& translation) {
  translation.set("software", tools.name(config.tool));
  const std::map<Tool, void (*)(const Value&, Translation&)> translators{{Tool::axolotl, translate_axolotl},
                                                                         {Tool::transformers, translate_transformers},
                                                                         {Tool::trl, translate_trl},
                                                                         {Tool::llama_factory, translate_llama_factory},
                                                                         {Tool::torchtitan, translate_torchtitan}};
  if (config.tool == Tool::megatron) return translate_megatron(config.document, config.is_dump, translation);
  translators.at(config.tool)(config.document, translation);
}

class ConfigMerger {
 public:
  explicit ConfigMerger(const ImportRequest& request) : files_(request.named_files), assignments_(request.assignments) {
    std::optional<Tool> stated;
    if (!request.tool.empty()) stated = at_place("--from", [&] { return tools.parse(request.tool); });
    for (const NamedText& file : request.files) {
      if (const std::optional<TrainingLog> log = read_training_log(file)) {
        add_log(*log, file.name);
      } else {
        configs_.push_back(read_config_file(file, stated));
      }
    }
    if (!request.words.empty()) add_command(request.words, stated);
    for (const Config& config : std::vector(configs_)) add_launcher(config);
    share_processes();
    keep_launched_gpus();
    const auto software = std::ranges::find_if(configs_, is_software, &Config::tool);
    for (const Config& config : configs_) {
      if (is_software(config.tool) && config.tool != software->tool)
        config.document.fail(fmt::format("is for {}, and {} is for {}; import one job at a time",
                                         tools.name(config.tool), software->document.origin().name,
                                         tools.name(software->tool)));
    }
  }

  ConfigMerger(const TrainingLog& log, const std::string& name) { add_log(log, name); }

  ImportedScenario merge(const std::filesystem::path& folder) && {
    // Accelerate launches the training program, and either config may name a DeepSpeed file. DeepSpeed comes last
    // because its "auto" sizes need the model.
    for (const auto is_due :
         {+[](Tool tool) { return tool == Tool::steptime; }, +is_software,
          +[](Tool tool) { return tool == Tool::accelerate; }, +[](Tool tool) { return tool == Tool::deepspeed; }}) {
      for (const Config& config : std::vector(configs_)) {
        if (is_due(config.tool)) translate(config);
      }
    }
    note_disagreements();
    note_replaced_objects();
    const Settings document = settings_of(Value(completed(merged().json()), {"the scenario"}));
    list_needs(document);
    std::ranges::move(document.named_files(), std::back_inserter(result_.inputs));
    for (const Config& config : configs_) result_.inputs.push_back(config.document.origin().name);
    Json ordered = Json::object();
    const Json moved = document.json(folder);
    for (const char* key : {"description", "software", "model", "cluster", "parallel", "training"}) {
      if (moved.contains(key)) ordered[key] = moved[key];
    }
    ordered.update(moved);
    result_.scenario = std::move(ordered);
    return std::move(result_);
  }

 private:
  Settings settings_of(Value document, const std::vector<std::string>& assignments = {}) const {
    return sim::scenario_settings(std::move(document), assignments, *files_);
  }

  void add_log(const TrainingLog& log, const std::string& name) {
    if (log.config) configs_.push_back(*log.config);
    result_.measured = log.results();
    result_.notes.push_back(fmt::format("{}: {}", name, log.summary()));
    std::ranges::copy(log.notes, std::back_inserter(result_.notes));
    if (!log.config)
      result_.notes.push_back(name + ": does not print the job's settings, so they must come from other files");
    if (log.config && log.gpus) logged_gpus_ = log.gpus;
    if (const std::optional<std::string> gpu = topologies::gpu_preset_of(log.device)) logged_gpu_ = *gpu;
  }

  /// The words come from the user's own script, whose environment is this program's too.
  void add_command(const std::vector<std::string>& words, std::optional<Tool> tool) {
    if (!tool) throw InputError("name the tool whose arguments follow --, as in --from megatron");
    Config& config = configs_.emplace_back(read_command(words, *tool, {"the arguments"}));
    for (const char* name : {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"}) {
      if (const auto assumption = allocator_assumption(files_->variable(name)))
        config.assumptions.insert(config.assumptions.begin(), *assumption);
    }
  }

  void add_launcher(const Config& config) {
    const std::filesystem::path& path = config.launcher_file;
    if (path.empty()) return;
    if (files_->kind_of(path) == Files::Kind::file)
      return configs_.push_back(read_config_file({path.string(), files_->read(path)}, std::nullopt));
    report_missing(config.document, path.string());
  }

  void report_missing(const Value& place, const std::string& file) {
    result_.needs.push_back(place.message(file + " was not found; import it too, or the strategy will be wrong"));
    result_.not_modelled.push_back(place.message(fmt::format("all that {} sets, since it was not found", file)));
  }

  /// `--num_processes` counts all machines' GPUs, and Accelerate's file may say how many machines there are.
  void share_processes() {
    const auto launcher = std::ranges::find(configs_, Tool::accelerate, &Config::tool);
    const std::optional<Value> machines =
        launcher != configs_.end() ? launcher->document.member("num_machines") : std::nullopt;
    const Count nodes = machines && machines->is_number() ? machines->count(1, max_ranks) : 1;
    for (Config& config : configs_) {
      if (config.processes)
        config.assumptions.push_back(fmt::format("cluster.gpus_per_node={}", divide_up(*config.processes, nodes)));
    }
  }

  /// Naming a system says what the nodes are, and leaves their count to a launcher that states it.
  void keep_launched_gpus() {
    const auto is_of_cluster = [](const std::string& assumption) { return assumption.starts_with("cluster."); };
    if (std::ranges::none_of(
            configs_, [&](const Config& config) { return std::ranges::any_of(config.assumptions, is_of_cluster); }))
      return;
    for (Config& config : configs_) {
      Json document = config.document.json();
      const Json name = config.tool == Tool::steptime ? document.value("cluster", Json()) : Json();
      if (!name.is_string() || !topologies::system_catalog().find(name.get<std::string>())) continue;
      document["cluster"] = {{"preset", name}};
      config.document = Value(std::move(document), config.document.origin());
    }
    for (std::string& assignment : assignments_) {
      if (assignment.starts_with("cluster=") &&
          topologies::system_catalog().find(assignment.substr(assignment.find('=') + 1)))
        assignment.insert(assignment.find('='), ".preset");
    }
  }

  /// A log gives only the count of GPUs, so the cluster decides how many nodes that makes.
  void add_logged_cluster(Json& scenario) {
    const auto settings = [&] { return settings_of(Value(scenario, {"the scenario"})); };
    const auto set = [&](const std::string& assignment) { scenario = settings().with({assignment}).root().json(); };
    if (!logged_gpu_.empty() && !sim::names_gpu(settings())) set("cluster.gpu=" + logged_gpu_);
    if (!logged_gpus_ || settings().stated("cluster.nodes")) return;
    std::optional<int> per_node;
    if (settings().stated("cluster.gpus_per_node") || Section(settings()).section("cluster", "preset").peek("preset")) {
      sim::Reading reading;
      if (sim::names_gpu(settings())) per_node = sim::read_platform(settings(), reading).cluster.nodes.front().gpus;
    }
    const Json counts = cluster_of_gpus(*logged_gpus_, per_node, result_.notes);
    for (const auto& count : counts.items())
      set(fmt::format("cluster.{}={}", count.key(), compact_text(count.value())));
  }

  /// Under DDP a model trains in the format that it was loaded in. FSDP and DeepSpeed keep weights in fp32 anyway.
  void apply_loaded_format(const Settings& stated, Json& scenario) const {
    const std::optional<Value> strategy = stated.stated("parallel.strategy");
    if (!software_ || !software_->loaded_format || (strategy && strategy->spelling() != "ddp") ||
        mentions(stated.stated("parallel.framework"), "deepspeed"))
      return;
    const bool is_wide = software_->loaded_format == NumberFormat::fp32;
    const bool has_lora = stated.stated("training.lora").has_value();
    const std::string path = has_lora ? "training.lora.upcast" : "training.precision.master";
    if (is_wide != has_lora || stated.stated(path)) return;
    const std::string_view value = has_lora ? "true" : number_formats.name(*software_->loaded_format);
    scenario = stated.with({fmt::format("{}={}", path, value)}).root().json();
  }

  /// Returns everything that has been translated so far, with the assignments on top.
  Settings merged() const {
    Settings all = settings_of(Value(Json::object(), {}));
    for (const auto& [tool, layer] : translated_) all = all.over(layer);
    return settings_of(Value(all.json(), {"the scenario"}), assignments_);
  }

  /// Adds the settings that can be decided only once all the files are known.
  Json completed(Json scenario) {
    add_logged_cluster(scenario);
    const Value document(scenario, {"the scenario"});
    const Settings stated = settings_of(document);
    apply_loaded_format(stated, scenario);
    if (software_ && software_->lengths_vary && !stated.stated("training.mean_sequence_length"))
      result_.not_modelled.push_back(*software_->lengths_vary);
    if (stated.stated("job.steps")) {
      // A config's count of steps overrules its epochs, as in Trainer, but not an amount of data that the user gives.
      const bool has_data = stated.stated("job.samples") || stated.stated("job.tokens");
      scenario["job"].erase(has_data ? "steps" : "epochs");
      if (has_data) result_.notes.emplace_back("the amount of data is taken in place of the config's count of steps");
    }
    Section root({document});
    if (fp32_by_default_ && !chooses_precision(root, sim::Software(root))) {
      const std::optional<Value> allows_tf32 = stated.stated("training.allow_tf32");
      const char* format = allows_tf32 && allows_tf32->json() == true ? "tf32" : "fp32";
      scenario["training"]["precision"]["compute"] = format;
      result_.notes.push_back(
          fmt::format("{}, so the job runs in {}; if its script turns mixed precision on, set training.precision",
                      *fp32_by_default_, format));
    }
    if (result_.not_modelled.empty()) return scenario;
    Json& list = scenario["not_modelled"];
    if (!list.is_null() && !list.is_array()) list = Json::array({list});
    for (const std::string& omission : result_.not_modelled) list.push_back(omission);
    return scenario;
  }

  std::optional<models::Model> find_model(const Json& beneath) const try {
    Section scenario(merged().over(Value(beneath, {"the scenario"})));
    return models::read_model(scenario);
  } catch (const InputError&) {
    return std::nullopt;
  }

  std::optional<Count> hidden_size(const Config& config) const {
    const std::optional<models::Model> model = find_model(with_assumptions(Json::object(), config));
    return model ? model->hidden_size() : std::nullopt;
  }

  /// What an exported DeepSpeed or Accelerate file assumes of the script gives way to the script's own config.
  Json with_assumptions(const Json& scenario, const Config& config) const {
    if (config.assumptions.empty() || (software_ && !is_software(config.tool))) return scenario;
    return config.document.located(
        [&] { return settings_of(Value(scenario, config.document.origin()), config.assumptions).root().json(); });
  }

  void translate(const Config& config) {
    const Tool tool = config.tool;
    const Value& document = config.document;
    Translation translation{.notes = config.notes,
                            .has_deepspeed = has_deepspeed(),
                            .find_model = [this](const Json& scenario) { return find_model(scenario); }};
    if (tool == Tool::steptime) translation.scenario = document.json();
    if (is_software(tool)) {
      translate_software(config, translation);
      software_ = translation;
      // A model that the user gives replaces the config's whole, since their keys may be of different families.
      if (names_model()) translation.scenario.erase("model");
    }
    if (tool == Tool::accelerate) translate_accelerate(document, software_ ? &*software_ : nullptr, translation);
    if (tool == Tool::deepspeed && translate_deepspeed(document, hidden_size(config), translation)) {
      const std::filesystem::path file = document.origin().name;
      const bool can_refer = document.path().empty() && files_->kind_of(file) == Files::Kind::file;
      if (can_refer) translation.set("parallel.deepspeed_config", file.filename().string());
      translation.notes.push_back(
          document.message(can_refer ? R"(its "auto" sizes depend on the model, so the scenario refers to this file)"
                                     : R"(without a model, its "auto" sizes take DeepSpeed's defaults)"));
    }
    if (translation.implied_accumulation) implied_accumulation_ = translation.implied_accumulation;
    if (translation.fp32_by_default) fp32_by_default_ = translation.fp32_by_default;
    translated_.emplace(tool, Value(with_assumptions(translation.scenario, config), document.origin()));
    std::ranges::copy(config.files, std::back_inserter(result_.inputs));
    std::ranges::move(translation.not_modelled, std::back_inserter(result_.not_modelled));
    std::ranges::move(translation.notes, std::back_inserter(result_.notes));
    for (const Value& reference : translation.references) follow(reference);
  }

  bool names_model() const {
    return std::ranges::any_of(translated_, [](const auto& entry) { return entry.second.member("model").has_value(); });
  }

  bool has_deepspeed() const { return std::ranges::count(configs_, Tool::deepspeed, &Config::tool) > 0; }

  /// Loads the DeepSpeed config that another config names. Its path is relative to where the job is launched, which may
  /// be the working directory or the naming file's folder.
  void follow(const Value& reference) {
    if (has_deepspeed()) return;
    if (reference.is_object()) return configs_.push_back({Tool::deepspeed, reference});
    for (const std::filesystem::path& path : {reference.file_path(), std::filesystem::path(reference.text())}) {
      if (files_->kind_of(path) == Files::Kind::file)
        return configs_.push_back({Tool::deepspeed, Value::from_file(path, *files_)});
    }
    report_missing(reference, reference.text());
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
        const std::optional<Value> value = settings_of(entry.second).stated(key);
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
  const Files* files_ = &disk_files();
  std::vector<std::string> assignments_;
  std::multimap<Tool, Value> translated_;
  std::optional<Translation> software_;
  std::optional<int> logged_gpus_;
  std::string logged_gpu_;
  std::optional<Value> implied_accumulation_;
  std::optional<std::string> fp32_by_default_;
  ImportedScenario result_;
};

}  // namespace

ImportedScenario import_configs(const ImportRequest& request) { return ConfigMerger(request).merge(request.folder); }

ImportedScenario import_log(const TrainingLog& log, const std::string& name) {
  return ConfigMerger(log, name).merge(".");
}

}  // namespace steptime::frameworks
