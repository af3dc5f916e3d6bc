#include "sim/scenario/scenario.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "models/model_reader.hpp"
#include "sim/scenario/importers/importers.hpp"
#include "sim/scenario/layers.hpp"
#include "sim/scenario/readers.hpp"
#include "topologies/cluster_reader.hpp"

namespace steptime {
namespace {

constexpr Count scenario_version = 1;

Section open_scenario(const std::vector<Value>& layers) {
  Section scenario(layers);
  if (scenario.peek("model_type")) {
    scenario.fail(fmt::format(
        R"(is a model's config, not a scenario. Write one such as: {{"model": "{}", "cluster": "dgx-h100", )"
        R"("training": {{"sequence_length": 4096}}}})",
        layers.back().origin().name));
  }
  if (!scenario.peek("cluster") && (scenario.peek("gpus_per_node") || scenario.peek("network"))) {
    scenario.fail(fmt::format(R"(is a cluster, not a scenario. Write one that has: "cluster": "{}")",
                              layers.back().origin().name));
  }
  scenario.allow_only(scenario_keys());
  scenario.get("version", scenario_version).expect_version(scenario_version);
  return scenario;
}

/// Reads all but the cluster. `usual` is the framework's defaults for the collectives.
void complete_platform(Section& scenario, const std::optional<Value>& usual, Platform& platform) {
  if (const std::optional<Value> file = scenario.find("calibration"))
    platform.calibration = std::make_shared<Calibration>(read_calibration(Value::from_file(file->file_path())));
  std::string library;
  if (const auto& calibration = platform.calibration;
      calibration && calibration->libraries.contains(platform.cluster.gpu().name))
    library = calibration->libraries.at(platform.cluster.gpu().name);
  platform.collectives = read_collective_settings(scenario, platform.cluster, usual, library);
  read_faults(scenario, platform);

  // Of the constants, the resolved scenario holds just those that the user wrote.
  const std::vector written{Value(scenario.resolved(), {})};
  for (const Constant& constant : calibrated_constants()) {
    if (any_states(written, constant.key())) platform.stated_constants.insert(constant.key());
  }
  if (any_states(written, "cluster.gpu.link_efficiency") && !platform.cluster.fabric.is_pcie())
    platform.stated_constants.insert("cluster.fabric.efficiency");
  if (platform.calibration) apply(*platform.calibration, platform);
}

/// The scenario's own list, and then what reading it `found` besides.
std::vector<std::string> read_not_modelled(Section& scenario, const std::vector<std::string>& found) {
  std::vector<std::string> all;
  if (const std::optional<Value> list = scenario.take("not_modelled")) {
    for (const Value& entry : list->is_text() ? std::vector{*list} : list->elements()) all.push_back(entry.text());
  }
  for (const std::string& omission : found) {
    if (std::ranges::count(all, omission) > 0) continue;
    all.push_back(omission);
    scenario.warn("not modelled: " + omission);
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

Names scenario_keys() {
  return {"model",        "cluster",     "software", "parallel", "training",    "collectives", "faults", "job",
          "not_modelled", "description", "seed",     "steps",    "calibration", "version",     "$schema"};
}

Scenario read_scenario(const std::vector<Value>& layers, Reading& reading) {
  Section root = open_scenario(layers);
  Scenario scenario;
  if (const auto description = root.find("description")) scenario.description = description->text();
  scenario.model = read_model(root);
  Platform& platform = scenario.platform;
  platform.cluster = read_cluster(root, read_seed(root));
  scenario.software = Software(root);
  std::vector<std::string> omissions = scenario.model.not_modelled;
  const std::optional<Value> implied_accumulation =
      inherit_deepspeed_config(root, scenario.software, scenario.model, omissions);
  const Parallelism parallelism = read_parallelism(root, scenario.software, scenario.model, platform.cluster);
  scenario.policy = parallelism.policy;
  scenario.training = read_training(root, scenario.software, scenario.model, platform.cluster, parallelism);
  if (const std::optional<Lora>& lora = scenario.training.workload.tuning.lora; lora && lora->wrapped_apart)
    scenario.policy.framework.flattens_units = false;
  if (const auto warning = accumulation_warning(implied_accumulation, scenario.training.accumulation))
    root.warn(*warning);
  complete_platform(root, parallelism.usual.member("collectives"), platform);
  scenario.campaign = read_campaign(root, scenario.training);
  scenario.refusals = find_refusals(scenario, parallelism.usual);
  for (const auto& [key, reason] : scenario.refusals)
    root.warn(stated_in(layers, key).value_or(layers.back().stand_in(key, Json())).message(reason));
  scenario.not_modelled = read_not_modelled(root, omissions);
  close_scenario(root, scenario.not_modelled, reading);
  return scenario;
}

Platform read_platform(const std::vector<Value>& layers, Reading& reading) {
  Section root = open_scenario(layers);
  Platform platform{read_cluster(root, read_seed(root))};
  complete_platform(root, std::nullopt, platform);
  close_scenario(root, {}, reading);
  return platform;
}

}  // namespace steptime
