#include "planning/advice.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "frameworks/load.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::planning {
namespace {

constexpr double min_gain = 0.01;
constexpr std::size_t max_advice = 8;

struct Idea {
  std::vector<std::string> changes;
  std::string caveat;
};

class Ideas {
 public:
  template <class Setting>
  void set(const KeyBase& key, const Setting& value, std::string caveat = {}) {
    all.push_back({{key.set(value)}, std::move(caveat)});
  }

  std::vector<Idea> all;
};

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
  if (workload.fp32_embeddings)
    ideas.set(sim::training_keys().fp32_embeddings, false, "in Axolotl, name a FlashAttention");
  const char* numerics = "changes the numerics";
  if (training.optimizer.states == 2) ideas.set(sim::training_keys().optimizer, "adamw-8bit", numerics);
  if (workload.fine_tuning.lora)
    ideas.set(sim::training_keys().lora.base,
              workload.fine_tuning.lora->base == models::BaseFormat::plain ? "nf4" : "bf16", numerics);
  if (workload.compute == NumberFormat::fp32) {
    ideas.set(sim::training_keys().precision, "bf16", numerics);
    ideas.set(sim::training_keys().precision.compute, "tf32", numerics);
  } else {
    ideas.set(sim::training_keys().precision.reduce, number_formats.name(workload.compute), numerics);
    if (scenario.model.transformer() != nullptr && !workload.fine_tuning.quantized_bytes_per_element())
      ideas.set(sim::training_keys().precision.compute, "fp8", numerics);
  }
}

void add_parallel_ideas(const sim::Scenario& scenario, Ideas& ideas) {
  const sim::Parallelism& parallel = scenario.parallel;
  const int tensor = scenario.parallel.mesh.size(models::Axis::tensor);
  // A lone rank has nothing to shard over.
  if (scenario.platform.cluster.ranks() > 1) {
    for (const char* strategy : {"ddp", "zero1", "zero2", parallel.framework.name == "deepspeed" ? "zero3" : "fsdp"}) {
      ideas.set(sim::parallel_keys().strategy, strategy);
      ideas.all.back().changes.push_back(sim::parallel_keys().framework.set(parallel.framework.name));
    }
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

/// Appends to `changes` the assignments that keep the global batch at `batch`, by letting accumulation vary.
void keep_global_batch(const Settings& settings, Count batch, std::vector<std::string>& changes) {
  if (!settings.stated(sim::training_keys().global_batch)) {
    if (frameworks::load_scenario(settings.with(changes)).global_batch() == batch) return;
    changes.push_back(sim::training_keys().global_batch.set(batch));
  }
  if (settings.stated(sim::training_keys().accumulation))
    changes.emplace_back(sim::training_keys().accumulation.unset());
}

}  // namespace

std::vector<Advice> advise(const Settings& settings, const Workers& workers) {
  const Result present = brief_result(settings);
  Ideas ideas;
  add_training_ideas(present.scenario, ideas);
  if (present.prediction.memory.if_expandable) ideas.set(sim::training_keys().allocator, "expandable");
  add_parallel_ideas(present.scenario, ideas);
  add_cluster_ideas(present.scenario, ideas);

  std::vector<std::optional<Advice>> results(ideas.all.size());
  workers.for_each(length(results), [&](int index) {
    auto [changes, caveat] = ideas.all[index];
    try {
      keep_global_batch(settings, present.prediction.global_batch, changes);
      Result outcome = brief_result(settings.with(changes));
      // A warning at the changed key says that the change has no effect, or that the framework refuses it.
      const auto is_about_change = [path = key_of(changes.front())](const Diagnostic& warning) {
        return warning.path == path;
      };
      const auto is_new = [&](const sim::Refusal& refusal) {
        return std::ranges::count(present.scenario.refusals, refusal) == 0;
      };
      if (std::ranges::any_of(outcome.reading.warnings, is_about_change) ||
          std::ranges::any_of(outcome.scenario.refusals, is_new))
        return;
      if (const Bytes on_host = outcome.prediction.memory.on_host; on_host > present.prediction.memory.on_host)
        caveat = fmt::format("takes {} of a node's memory", to_text(on_host));
      const double gain = present.step_time() / outcome.step_time() - 1;
      if (caveat.empty() && outcome.prediction.memory.is_tight()) caveat = "memory is tight";
      if (outcome.prediction.memory.is_viable() && (gain >= min_gain || !present.prediction.memory.is_viable()))
        results[index] = {.changes = changes, .caveat = caveat, .outcome = std::move(outcome), .gain = gain};
    } catch (const InputError&) {
      results[index].reset();
    }
  });

  std::erase_if(results, [](const std::optional<Advice>& result) { return !result; });
  std::ranges::stable_sort(results, std::greater(),
                           [](const std::optional<Advice>& result) { return result.value().gain; });
  std::vector<Advice> advice;
  std::set<std::string> keys;
  for (std::optional<Advice>& result : results) {
    if (advice.size() < max_advice && keys.insert(key_of(result->changes.front())).second)
      advice.push_back(std::move(*result));
  }
  return advice;
}

}  // namespace steptime::planning
