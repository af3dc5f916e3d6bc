#include "frameworks/launch_settings.hpp"

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "frameworks/load.hpp"
#include "frameworks/writers.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::frameworks {
namespace {

Json job_leaves(const Json& resolved) {
  return leaves_of({{"parallel", resolved.at("parallel")}, {"training", resolved.at("training")}});
}

/// Returns the job that the expressed keys alone describe, or an empty object if they make no valid scenario.
Json leaves_as_launched(const Settings& written, const Json& resolved, const Json& leaves,
                        const SettingsSheet& sheet) try {
  Json scenario;
  for (const char* key : {"software", "model", "cluster"}) scenario[key] = resolved.at(key);
  for (const auto& leaf : leaves.items()) {
    const std::string path = leaf.key() == "training.optimizer" ? "training.optimizer.preset" : leaf.key();
    if (sheet.expressed.contains(leaf.key())) scenario[Json::json_pointer(pointer_to(path))] = leaf.value();
  }
  sim::Reading reading;
  load_scenario(sim::scenario_settings(Value(std::move(scenario), written.root().origin()), {}, written.files()),
                reading);
  return job_leaves(*reading.resolved);
} catch (const InputError&) {
  return Json::object();
}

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

LaunchSettings launch_settings(const Settings& written, const sim::Scenario& scenario, const sim::Reading& reading) {
  const std::string& software = scenario.software.name();
  const std::string& framework = scenario.parallel.framework.name;
  LaunchSettings settings{software == "pytorch" ? framework : software};
  if (std::ranges::count(scenario.software.frameworks(), framework) == 0 || framework == "ideal") return settings;

  SettingsSheet sheet(scenario);
  sheet.express({"parallel.framework", "parallel.strategy", "training.micro_batch", "training.accumulation",
                 "training.global_batch", "training.sequence_length"});
  if (scenario.training.workload.images_per_sample == 0) sheet.express({"training.image_size"});
  if (software == "megatron") {
    write_megatron(sheet);
  } else if (software == "torchtitan") {
    write_torchtitan(sheet);
  } else if (software != "pytorch") {
    write_trainer(sheet);
  } else if (framework == "deepspeed") {
    sheet.lines = lines_of(trimmed(to_text(deepspeed_config(sheet, true))));
  } else {
    write_pytorch(sheet);
  }

  const Json leaves = job_leaves(*reading.resolved);
  const Json launched = leaves_as_launched(written, *reading.resolved, leaves, sheet);
  settings.left_out = sheet.left_out;
  for (const auto& leaf : leaves.items()) {
    if (!sheet.expressed.contains(leaf.key()) && launched.value(leaf.key(), Json()) != leaf.value())
      settings.left_out.push_back(on_one_line(fmt::format("{}={}", leaf.key(), Value(leaf.value(), {}).spelling())));
  }
  const std::string_view comment = settings.program == "deepspeed" ? "//" : "#";
  if (!settings.left_out.empty())
    sheet.add("{} The prediction also assumes these, which the settings above leave out:", comment);
  for (const std::string& setting : settings.left_out) sheet.add("{}   {}", comment, setting);
  for (const std::string& line : sheet.lines) settings.text += fmt::format("  {}\n", line);
  return settings;
}

}  // namespace steptime::frameworks
