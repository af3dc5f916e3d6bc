#include "sim/analysis/range.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/catalogs.hpp"

namespace steptime::sim {
namespace {

/// A series whose mean error is above this vouches for nothing.
constexpr double poor_error = 0.25;

class Traits {
 public:
  void add(std::string trait) {
    if (std::ranges::count(words, trait) == 0) words.push_back(std::move(trait));
  }
  void add_if(bool holds, std::string trait) {
    if (holds) add(std::move(trait));
  }

  std::vector<std::string> words;
};

void add_model(const Scenario& scenario, Traits& traits) {
  const models::Architecture& architecture = scenario.model.architecture;
  const models::Workload& workload = scenario.training.workload;
  if (const auto* transformer = std::get_if<models::Transformer>(&architecture)) {
    traits.add(transformer->experts() != nullptr ? "a mixture of experts"
               : transformer->reads_images()     ? "a vision transformer"
                                                 : "a dense transformer");
    traits.add_if(transformer->find<models::LatentAttention>() != nullptr, "latent attention");
    traits.add_if(transformer->find<models::LinearAttention>() != nullptr, "linear attention");
    traits.add_if(workload.images_per_sample > 0, "a vision tower");
    traits.add_if(workload.multi_token_layers > 0, "multi-token prediction");
    traits.add(fmt::format("{} attention", models::attentions.name(workload.attention)));
  } else {
    traits.add(std::holds_alternative<models::ResNet>(architecture) ? "a convolutional network" : "explicit layers");
  }
  traits.add(fmt::format("{} arithmetic", number_formats.name(workload.block_matmul_format)));
  traits.add_if(scenario.training.optimizer.newton_schulz_steps > 0, "Muon");
  traits.add_if(scenario.training.offloaded_layers > 0, "activation offload");
  traits.add_if(workload.cuda_graphs, "CUDA graphs");
  traits.add_if(workload.loss == models::Loss::chunked, "a chunked loss");
  traits.add_if(workload.fine_tuning.freezes_any(), workload.fine_tuning.lora ? "LoRA" : "frozen weights");
  traits.add_if(scenario.parallel.options.offload != Offload::none, "offload");
  traits.add_if(!scenario.model.treated_as.empty(), "a model that is treated as another");
}

void add_parallelism(const Scenario& scenario, Traits& traits) {
  const Parallelism& parallel = scenario.parallel;
  if (scenario.platform.cluster.ranks() > 1) {
    traits.add(parallel.framework.sharding == Sharding::none
                   ? fmt::format("{} without sharding", parallel.framework.name)
                   : fmt::format("{} with sharded {}", parallel.framework.name,
                                 parallel.framework.sharding == Sharding::optimizer
                                     ? "optimizer state"
                                     : shardings.name(parallel.framework.sharding)));
  }
  traits.add_if(parallel.mesh.size(models::Axis::tensor) > 1, "tensor parallelism");
  traits.add_if(parallel.mesh.size(models::Axis::context) > 1, "context parallelism");
  traits.add_if(scenario.training.workload.context_exchange == models::ContextExchange::all_to_all, "Ulysses");
  traits.add_if(parallel.mesh.separates_experts(), "expert parallelism");
  traits.add_if(parallel.stages() > 1, "a pipeline");
  traits.add_if(parallel.stages() > 1 && parallel.pipeline.schedule.name != Pipeline().schedule.name,
                fmt::format("the {} schedule", parallel.pipeline.schedule.name));
}

void add_platform(const Platform& platform, Traits& traits) {
  const topologies::Cluster& cluster = platform.cluster;
  for (const topologies::Gpu& gpu : cluster.gpu_kinds) {
    traits.add(gpu.is_host() ? "host cores in place of GPUs" : gpu.generation + " GPUs");
    traits.add_if(gpu.flat_efficiency.has_value(), "a flat efficiency");
  }
  traits.add_if(cluster.gpu_kinds.size() > 1, "GPUs of several kinds");
  traits.add_if(cluster.nodes.front().gpus > 1,
                fmt::format("the fabric {}", topologies::fabric_kinds.name(cluster.fabric.kind)));
  traits.add_if(cluster.fabric.nodes_per_domain > 1 && cluster.nodes.size() > 1, "NVLink between nodes");
  bool has_faults = !platform.slow_ranks.empty() || !platform.call_faults.empty() || !platform.noise.sources.empty();
  if (cluster.spans_fabrics()) {
    const topologies::Network& network = cluster.network.value();
    traits.add("the transport " + network.transport);
    traits.add_if(network.oversubscription > 1 || network.core_oversubscription > 1, "oversubscription");
    traits.add_if(network.routing == topologies::Routing::ecmp, "ECMP routing");
    for (const topologies::Node& node : cluster.nodes)
      has_faults =
          has_faults || std::ranges::any_of(node.nics, [](const topologies::Nic& nic) { return nic.slowdown > 1; });
  }
  traits.add_if(has_faults, "faults");
  traits.add_if(cluster.ranks() > 1 && platform.collectives.library != "nccl",
                "the library " + platform.collectives.library);
}

}  // namespace

StepRange estimate_range(const Scenario& scenario, Duration step_time) {
  const Value record = validation_catalog().load("steps");
  const auto number = [&](std::string_view key) { return record.member(key).value().number(0, 1e9); };
  Traits traits;
  add_model(scenario, traits);
  add_parallelism(scenario, traits);
  add_platform(scenario.platform, traits);

  StepRange range{step_time.scaled(number("least")), step_time.scaled(number("most")), traits.words};
  range.not_modelled = scenario.not_modelled;
  if (!range.not_modelled.empty()) range.caveats.emplace_back("part of the job is not modelled");
  std::vector<std::string> unseen;
  for (const std::string& trait : range.traits) {
    const std::optional<Value> error = record.member("traits").value().member(trait);
    if (!error) {
      unseen.push_back(trait);
    } else if (error->number(0, 1e9) > poor_error) {
      range.caveats.push_back(
          fmt::format("measured runs with {} were missed by {:.0f}%", trait, 100 * error->number(0, 1e9)));
    }
  }
  if (scenario.platform.cluster.ranks() > number("ranks"))
    unseen.push_back(fmt::format("more than {} GPUs", grouped_count(round_to_count(number("ranks")))));
  if (!unseen.empty()) range.caveats.push_back(fmt::format("no measured run has {}", fmt::join(unseen, ", or ")));
  return range;
}

}  // namespace steptime::sim
