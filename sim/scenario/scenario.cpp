#include "sim/scenario/scenario.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "models/model_reader.hpp"
#include "sim/scenario/readers.hpp"
#include "sim/scenario/scenario.hpp"
#include "topologies/cluster_reader.hpp"

namespace steptime::sim {
namespace {

constexpr Count scenario_version = 1;

Section open_scenario(const Settings& settings) {
  Section scenario(settings);
  if (scenario.peek("model_type")) {
    scenario.fail(fmt::format(
        R"(is a model's config, not a scenario. Write one such as: {{"model": "{}", "cluster": "dgx-h100", )"
        R"("training": {{"sequence_length": 4096}}}})",
        settings.root().origin().name));
  }
  if (!scenario.peek("cluster") && (scenario.peek("gpus_per_node") || scenario.peek("network"))) {
    scenario.fail(fmt::format(R"(is a cluster, not a scenario. Write one that has: "cluster": "{}")",
                              settings.root().origin().name));
  }
  scenario.check_keys();
  scenario.get(scenario_keys().version).expect_version(scenario_version);
  return scenario;
}

/// Reads all but the cluster. `usual` is the framework's defaults for the collectives.
void complete_platform(Section& scenario, const std::optional<Value>& usual, Platform& platform) {
  if (const std::optional<Value> file = scenario.find(scenario_keys().calibration))
    platform.calibration =
        std::make_shared<Calibration>(read_calibration(Value::from_file(file->file_path(), scenario.files())));
  std::string library;
  if (const auto& calibration = platform.calibration;
      calibration && calibration->libraries.contains(platform.cluster.gpu().name))
    library = calibration->libraries.at(platform.cluster.gpu().name);
  platform.collectives = read_collective_settings(scenario, platform.cluster, usual, library);
  read_faults(scenario, platform);

  // The resolved scenario holds only the constants that the user wrote.
  const Settings written = scenario_settings(Value(scenario.resolved(), {}));
  for (const Constant& constant : calibrated_constants()) {
    // A stated step_factor settles all that a measured step could say of the GPU and its host.
    const bool is_settled =
        constant.family().part == Part::gpu && constant.family().shows_in_a_step && written.stated(step_factor_key);
    if (is_settled || written.stated(constant.key())) platform.stated_constants.insert(constant.key());
  }
  if (written.stated("cluster.gpu.link_efficiency") && !platform.cluster.fabric.is_pcie())
    platform.stated_constants.insert("cluster.fabric.efficiency");
  if (platform.calibration) apply(*platform.calibration, platform);
}

void list_omissions(const Settings& settings, const Scenario& scenario, std::vector<std::string>& omissions) {
  const Parallelism& parallel = scenario.parallel;
  const models::Workload& workload = scenario.training.workload;
  const bool shards_parameters = parallel.framework.sharding == Sharding::parameters && parallel.shard_ranks() > 1;
  if (const models::Transformer* model = scenario.model.transformer();
      model != nullptr && model->tower && !settings.stated(training_keys().images_per_sample))
    omissions.emplace_back("images, since training.images_per_sample is not given; 0 says that there are none");
  if (scenario.training.optimizer.newton_schulz_steps > 0 &&
      (parallel.mesh.size(models::Axis::tensor) > 1 || shards_parameters))
    omissions.emplace_back("the collectives that bring Muon whole matrices");
  if (workload.typical_length() < workload.sequence_length &&
      workload.sequences() * parallel.mesh.size(models::Axis::data) > 1)
    omissions.emplace_back(
        "the spread of the samples' lengths: a micro-batch is padded to its longest, and ranks wait for the slowest");
  if (scenario.training.has_reference_copy() && shards_parameters && parallel.has_units())
    omissions.emplace_back("FSDP units of the reference model's own; TRL gathers that model whole under FSDP2");
}

/// Returns the scenario's own `not_modelled` list, followed by the omissions that were `found` while reading it.
std::vector<std::string> read_not_modelled(Section& scenario, const std::vector<std::string>& found) {
  std::vector<std::string> all;
  if (const std::optional<Value> list = scenario.take(scenario_keys().not_modelled)) {
    for (const Value& entry : list->is_text() ? std::vector{*list} : list->elements()) all.push_back(entry.text());
  }
  for (const std::string& omission : found) {
    if (std::ranges::count(all, omission) > 0) continue;
    all.push_back(omission);
    scenario.warn({.message = "not modelled: " + omission});
  }
  return all;
}

void close_scenario(const Section& scenario, const std::vector<std::string>& not_modelled, Reading& reading) {
  reading.warnings = scenario.warnings();
  Json resolved = scenario.resolved();
  if (!not_modelled.empty()) resolved["not_modelled"] = not_modelled;
  reading.resolved = std::make_shared<Json>(std::move(resolved));
}

}  // namespace

Settings scenario_settings(Value document, const std::vector<std::string>& assignments, const Files& files) {
  return Settings(std::move(document), scenario_keys(), files).with(assignments);
}

bool names_gpu(const Settings& settings) {
  const Section cluster = Section(settings).section("cluster", "preset");
  return cluster.peek("gpu") || cluster.peek("preset");
}

Value without_calibration(const Value& scenario) {
  Json json = scenario.json();
  if (json.is_object()) json.erase("calibration");
  return {std::move(json), scenario.origin()};
}

Scenario read_scenario(const Settings& settings, Reading& reading, const ForeignReader& read_foreign) {
  Section root = open_scenario(settings);
  Scenario scenario;
  if (const auto description = root.find(scenario_keys().description)) scenario.description = description->text();
  scenario.model = models::read_model(root);
  fit_head_to_objective(root, scenario.model);
  Platform& platform = scenario.platform;
  platform.cluster = topologies::read_cluster(root, topologies::read_seed(root));
  scenario.software = Software(root);
  std::vector<std::string> omissions = scenario.model.not_modelled;
  read_foreign(root, scenario, omissions);
  const ParallelReading parallelism = read_parallelism(root, scenario.software, scenario.model, platform.cluster);
  scenario.parallel = parallelism.parallel;
  if (scenario.model.captured() != nullptr && scenario.parallel.framework.name == "megatron")
    root.section("parallel")
        .fail(R"(Megatron trains only its own models; give a captured graph the framework "pytorch")");
  scenario.training = read_training(root, scenario.software, scenario.model, platform.cluster, parallelism);
  list_omissions(settings, scenario, omissions);
  if (const std::optional<models::Lora>& lora = scenario.training.workload.fine_tuning.lora;
      lora && lora->wrapped_apart)
    scenario.parallel.framework.wraps_adapters_apart = std::exchange(scenario.parallel.framework.flattens_units, false);
  complete_platform(root, parallelism.framework_preset.member("collectives"), platform);
  scenario.training_run = read_training_run(root, scenario);
  scenario.refusals = find_refusals(scenario, parallelism.framework_preset);
  for (const auto& [key, reason] : scenario.refusals)
    root.warn(settings.stated(key).value_or(settings.root().stand_in(key, Json())).warning(reason));
  scenario.not_modelled = read_not_modelled(root, omissions);
  close_scenario(root, scenario.not_modelled, reading);
  return scenario;
}

Platform read_platform(const Settings& settings, Reading& reading) {
  Section root = open_scenario(settings);
  Platform platform{topologies::read_cluster(root, topologies::read_seed(root))};
  complete_platform(root, std::nullopt, platform);
  close_scenario(root, {}, reading);
  return platform;
}

}  // namespace steptime::sim
