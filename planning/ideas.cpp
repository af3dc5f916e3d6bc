#include "planning/ideas.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace steptime::planning {
namespace {

class Ideas {
 public:
  template <class Setting>
  void set(const KeyBase& key, const Setting& value, std::string caveat = {}) {
    all.push_back({{key.set(value)}, std::move(caveat)});
  }

  std::vector<Idea> all;
};

std::string_view fully_sharded(const sim::Parallelism& parallel) {
  return parallel.framework.name == "deepspeed" ? "zero3" : "fsdp";
}

void add_strategy(const sim::Scenario& scenario, std::string_view strategy, Ideas& ideas) {
  ideas.set(sim::parallel_keys().strategy, strategy);
  ideas.all.back().changes.push_back(sim::parallel_keys().framework.set(scenario.parallel.framework.name));
}

void add_training_ideas(const sim::Scenario& scenario, Ideas& ideas) {
  const sim::Training& training = scenario.training;
  const models::Workload& workload = training.workload;
  for (const Count samples : {workload.samples / 2, workload.samples * 2, workload.samples * 4})
    ideas.set(sim::training_keys().micro_batch, samples);
  for (const char* kind : {"none", "per-op", "0.5", "full"}) ideas.set(sim::training_keys().recompute, kind);
  for (const char* kind : {"fused", "compiled"}) ideas.set(sim::training_keys().kernels, kind);
  for (const char* kind : {"fused", "chunked"}) ideas.set(sim::training_keys().loss, kind);
  for (const char* kind : {"flash", "flash-3"}) ideas.set(sim::training_keys().attention, kind);
  if (training.optimizer.name == "adamw-foreach") ideas.set(sim::training_keys().optimizer, "adamw");
  if (scenario.model.experts() != nullptr && workload.widens_experts())
    ideas.set(sim::training_keys().experts, "sequential");
  if (workload.fp32_embeddings)
    ideas.set(sim::training_keys().fp32_embeddings, false, "in Axolotl, name a FlashAttention");
  if (workload.fine_tuning.quantized_bytes_per_element()) ideas.set(sim::training_keys().lora.base, "bf16");
  ideas.set(sim::training_keys().allocator, "expandable");
}

void add_parallel_ideas(const sim::Scenario& scenario, Ideas& ideas) {
  const sim::Parallelism& parallel = scenario.parallel;
  const int tensor = scenario.parallel.mesh.size(models::Axis::tensor);
  // A lone rank has nothing to shard over.
  if (scenario.platform.cluster.ranks() > 1) {
    for (const char* strategy : {"ddp", "zero1", "zero2"}) add_strategy(scenario, strategy, ideas);
    add_strategy(scenario, fully_sharded(parallel), ideas);
  }
  const int in_node = std::max(1, scenario.platform.cluster.nodes.front().gpus / tensor);
  for (const int ranks : {in_node, in_node * 8, parallel.mesh.size(models::data_parallel)})
    ideas.set(sim::parallel_keys().shard_group, ranks);
  for (const char* sync : {"every", "last", "shard"}) ideas.set(sim::parallel_keys().gradient_sync, sync);
  const sim::ParallelKeys& keys = sim::parallel_keys();
  for (const Key<bool>* key : {&keys.overlap, &keys.sequence_parallel, &keys.tensor_overlap}) ideas.set(*key, true);
  ideas.set(keys.reshard_after_forward, true);
  ideas.set(sim::parallel_keys().reshard_after_forward, false);
  for (const char* offload : {"none", "optimizer", "all"}) ideas.set(sim::parallel_keys().offload, offload);
  ideas.set(sim::parallel_keys().prefetch, parallel.options.prefetch + 1);
  if (const std::optional<Bytes> cap = parallel.options.buckets.cap(scenario.training.reduce)) {
    for (const Bytes size : {*cap / 4, *cap * 4}) {
      if (parallel.options.buckets.elements) {
        ideas.set(keys.bucket_elements, size.count() / size_of(scenario.training.reduce).count());
      } else {
        ideas.set(keys.bucket_size, to_text(size));
      }
    }
  }
  for (const int degree : {tensor / 2, tensor * 2}) ideas.set(sim::parallel_keys().tensor, degree);
  if (const int degree = parallel.mesh.size(models::Axis::expert); degree > 1) {
    ideas.set(keys.expert_overlap, true);
    for (const int other : {degree / 2, degree * 2}) ideas.set(keys.expert, other);
  }
  if (parallel.stages() == 1) return;
  for (const int stages : {parallel.stages() / 2, parallel.stages() * 2})
    ideas.set(sim::parallel_keys().pipeline, stages);
  ideas.set(sim::parallel_keys().virtual_stages, parallel.pipeline.virtual_stages * 2);
}

void add_cluster_ideas(const sim::Scenario& scenario, Ideas& ideas) {
  const topologies::Cluster& cluster = scenario.platform.cluster;
  ideas.set(sim::fault_keys(), "null", "needs a repair");
  ideas.set(topologies::cluster_keys().placement, "packed");
  if (!cluster.spans_fabrics()) return;
  ideas.set(topologies::cluster_keys().network.bandwidth,
            fmt::format("{:g} Gbit/s", gigabits_per_second(cluster.network->bandwidth * 2)), "needs hardware");
  if (cluster.network->transport == "tcp")
    ideas.set(topologies::cluster_keys().network.transport, "roce", "needs RDMA");
}

void add_sharding_ideas(const sim::Scenario& scenario, Ideas& ideas) {
  const sim::ParallelKeys& keys = sim::parallel_keys();
  const sim::Parallelism& parallel = scenario.parallel;
  const std::string_view sharded = fully_sharded(parallel);
  const int ranks = parallel.mesh.size(models::data_parallel);
  if (ranks > 1 && parallel.framework.sharding != sim::Sharding::parameters) {
    for (const char* strategy : {"zero1", "zero2"}) add_strategy(scenario, strategy, ideas);
    // No published run checks Megatron-FSDP with experts.
    if (parallel.framework.name != "megatron" || scenario.model.experts() == nullptr)
      add_strategy(scenario, sharded, ideas);
  }
  if (parallel.framework.sharding != sim::Sharding::none && parallel.shard_ranks() < ranks)
    ideas.set(keys.shard_group, ranks);
  if (parallel.options.gradient_sync == sim::GradientSync::last) ideas.set(keys.gradient_sync, "every");
  if (parallel.framework.sharding == sim::Sharding::parameters && parallel.reshard_ranks() != parallel.shard_ranks())
    ideas.set(keys.reshard_after_forward, true);
  if (parallel.framework.staging == sim::Staging::mirror) ideas.set(keys.gradient_as_bucket_view, true);
  if (parallel.options.offload == sim::Offload::all) return;
  ideas.set(keys.offload, "optimizer");
  if (parallel.framework.sharding == sim::Sharding::none && parallel.framework.name != "megatron")
    ideas.all.back().changes.insert(ideas.all.back().changes.end(),
                                    {keys.strategy.set("zero2"), keys.framework.set("deepspeed")});
  ideas.set(keys.offload, "all");
  if (parallel.framework.sharding != sim::Sharding::parameters)
    ideas.all.back().changes.push_back(keys.strategy.set(sharded));
}

void add_degree_ideas(const sim::Scenario& scenario, Ideas& ideas) {
  const sim::ParallelKeys& keys = sim::parallel_keys();
  const models::Mesh& mesh = scenario.parallel.mesh;
  const int tensor = mesh.size(models::Axis::tensor);
  if (tensor > 1) ideas.set(keys.sequence_parallel, true);
  // A job that has no model parallelism is unlikely to have the code for it.
  if (scenario.software.name() != "megatron" && scenario.software.name() != "torchtitan" &&
      mesh.size(models::Axis::data) == mesh.ranks())
    return;
  for (const int factor : {2, 4, 8}) {
    if (tensor * factor <= scenario.platform.cluster.nodes.front().gpus) {
      ideas.set(keys.tensor, tensor * factor);
      if (scenario.model.reads_sequences()) ideas.all.back().changes.push_back(keys.sequence_parallel.set(true));
    }
    ideas.set(keys.pipeline, scenario.parallel.stages() * factor);
    ideas.set(keys.context, mesh.size(models::Axis::context) * factor);
    if (scenario.model.experts() != nullptr) ideas.set(keys.expert, mesh.size(models::Axis::expert) * factor);
  }
}

}  // namespace

Idea idea_of(const Concession& concession) {
  return {concession.changes, fmt::format("{}: {}", concession.name, concession.effect), concession.departure};
}

std::vector<Idea> ideas_for_speed(const sim::Scenario& scenario) {
  Ideas ideas;
  add_training_ideas(scenario, ideas);
  add_parallel_ideas(scenario, ideas);
  add_cluster_ideas(scenario, ideas);
  for (const Concession& concession : list_concessions(scenario)) {
    if (concession.departure == Departure::numerics) ideas.all.push_back(idea_of(concession));
  }
  return std::move(ideas.all);
}

std::vector<Idea> ideas_for_memory(const sim::Scenario& scenario) {
  const sim::TrainingKeys& keys = sim::training_keys();
  const sim::Training& training = scenario.training;
  Ideas ideas;
  if (training.workload.samples > 1) ideas.set(keys.micro_batch, 1);
  for (const Count factor : {2, 4}) {
    if (training.workload.samples > factor) ideas.set(keys.micro_batch, training.workload.samples / factor);
  }
  for (const char* kind : {"per-op", "0.5", "full"}) ideas.set(keys.recompute, kind);
  for (const char* kind : {"fused", "chunked"}) ideas.set(keys.loss, kind);
  ideas.set(keys.kernels, "fused");
  ideas.set(keys.allocator, "expandable");
  if (training.workload.attention == models::Attention::eager) ideas.set(keys.attention, "flash");
  if (training.optimizer.name == "adamw-foreach") ideas.set(keys.optimizer, "adamw");
  if (training.workload.fine_tuning.lora && training.workload.fine_tuning.lora->upcast)
    ideas.set(keys.lora.upcast, false);
  add_sharding_ideas(scenario, ideas);
  add_degree_ideas(scenario, ideas);
  return std::move(ideas.all);
}

}  // namespace steptime::planning
