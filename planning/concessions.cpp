#include "planning/concessions.hpp"

#include <fmt/format.h>

namespace steptime::planning {
namespace {

/// The adapters' rank hardly changes time or memory, so a common one stands for any.
constexpr int usual_lora_rank = 16;

}  // namespace

std::vector<Concession> list_concessions(const sim::Scenario& scenario) {
  const sim::TrainingKeys& keys = sim::training_keys();
  const sim::Training& training = scenario.training;
  const models::Workload& workload = training.workload;
  const std::optional<models::Lora>& lora = workload.fine_tuning.lora;
  std::vector<Concession> all;
  const auto add_numerics = [&](std::string change, std::string name, bool saves_memory) {
    all.push_back({{std::move(change)}, Departure::numerics, std::move(name), "changes the numerics", saves_memory});
  };
  if (scenario.model.has_stated_times()) return all;
  if (workload.compute == NumberFormat::fp32) {
    add_numerics(keys.precision.compute.set("bf16"), "bf16 mixed precision", true);
    if (workload.block_matmul_format == NumberFormat::fp32)
      add_numerics(keys.precision.compute.set("tf32"), "TF32 matmuls", false);
  } else if (const std::string_view format = number_formats.name(workload.compute);
             training.reduce != workload.compute) {
    add_numerics(keys.precision.reduce.set(format), fmt::format("gradients summed in {}", format), false);
  }
  if (scenario.model.widens_matmuls(workload) && workload.uncast_matmul_format == NumberFormat::fp32)
    add_numerics(keys.allow_tf32.set(true), "TF32 matmuls", false);
  if (training.optimizer.states == 2 && !training.optimizer.state_size)
    add_numerics(keys.optimizer.set("adamw-8bit"), "an 8-bit optimizer", true);
  if (scenario.model.transformer() == nullptr) return all;
  if (workload.block_matmul_format == NumberFormat::bf16 && !workload.fine_tuning.quantized_bytes_per_element())
    add_numerics(keys.precision.compute.set("fp8"), "fp8 matmuls", false);

  const std::string rank = keys.lora.rank.set(usual_lora_rank);
  const std::string base = keys.lora.base.set("nf4");
  if (!workload.fine_tuning.freezes_any()) {
    all.push_back({{rank}, Departure::adapters, "LoRA", "trains only adapters, which suits only fine-tuning", true});
    all.push_back({{rank, base},
                   Departure::quantized_adapters,
                   "QLoRA",
                   "trains only adapters on 4-bit weights, which suits only fine-tuning",
                   true});
  } else if (lora && lora->base != models::BaseFormat::nf4) {
    all.push_back({{base}, Departure::quantized_adapters, "QLoRA", "rounds the frozen weights to 4 bits", true});
  }
  return all;
}

}  // namespace steptime::planning
