#include "planning/advice.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "sim/scenario/overrides.hpp"

namespace steptime {
namespace {

constexpr double least_gain = 0.01;
constexpr std::size_t most_advice = 8;

struct Idea {
  std::vector<std::string> changes;
  std::string caveat;
};

class Ideas {
 public:
  template <class Setting>
  void set(std::string_view key, const Setting& value, std::string caveat = {}) {
    all.push_back({{fmt::format("{}={}", key, value)}, std::move(caveat)});
  }

  std::vector<Idea> all;
};

void add_training_ideas(const Scenario& scenario, Ideas& ideas) {
  const Training& training = scenario.training;
  const Workload& workload = training.workload;
  for (const Count samples : {workload.samples / 2, workload.samples * 2, workload.samples * 4})
    ideas.set("training.micro_batch", samples);
  for (const char* kind : {"none", "per-op", "0.5", "full"}) ideas.set("training.recompute", kind);
  for (const char* kind : {"fused", "compiled"}) ideas.set("training.kernels", kind);
  for (const char* kind : {"fused", "chunked"}) ideas.set("training.loss", kind);
  for (const char* kind : {"flash", "flash-3"}) ideas.set("training.attention", kind);
  if (training.optimizer.name == "adamw-foreach") ideas.set("training.optimizer", "adamw");
  if (workload.fp32_embeddings) ideas.set("training.fp32_embeddings", false, "in Axolotl, name a FlashAttention");
  const char* numerics = "changes the numerics";
  if (training.optimizer.states == 2) ideas.set("training.optimizer", "adamw-8bit", numerics);
  if (workload.tuning.lora)
    ideas.set("training.lora.base", workload.tuning.lora->base == BaseFormat::plain ? "nf4" : "bf16", numerics);
  if (workload.compute == NumberFormat::fp32) {
    ideas.set("training.precision", "bf16", numerics);
    ideas.set("training.precision.compute", "tf32", numerics);
  } else {
    ideas.set("training.precision.reduce", number_formats.name(workload.compute), numerics);
    if (scenario.model.transformer() != nullptr && !workload.tuning.quantised_bytes())
      ideas.set("training.precision.compute", "fp8", numerics);
  }
}

void add_parallel_ideas(const Scenario& scenario, Ideas& ideas) {
  const Policy& policy = scenario.policy;
  const int tensor = scenario.policy.mesh.size(Axis::tensor);
  for (const char* strategy : {"ddp", "zero1", "zero2", policy.framework.name == "deepspeed" ? "zero3" : "fsdp"}) {
    ideas.set("parallel.strategy", strategy);
    ideas.all.back().changes.push_back("parallel.framework=" + policy.framework.name);
  }
  const int in_node = std::max(1, scenario.platform.cluster.nodes.front().gpus / tensor);
  for (const int ranks : {in_node, in_node * 8, policy.mesh.size(data_parallel)})
    ideas.set("parallel.shard_group", ranks);
  for (const char* sync : {"every", "last", "shard"}) ideas.set("parallel.gradient_sync", sync);
  for (const char* key :
       {"parallel.overlap", "parallel.sequence_parallel", "parallel.tensor_overlap", "parallel.reshard_after_forward"})
    ideas.set(key, true);
  ideas.set("parallel.reshard_after_forward", false);
  for (const char* offload : {"none", "optimizer", "all"}) ideas.set("parallel.offload", offload);
  ideas.set("parallel.prefetch", policy.options.prefetch + 1);
  if (const std::optional<Bytes> cap = policy.options.buckets.cap(scenario.training.reduce)) {
    for (const Bytes size : {*cap / 4, *cap * 4}) {
      policy.options.buckets.elements
          ? ideas.set("parallel.bucket_elements", size.count() / size_of(scenario.training.reduce).count())
          : ideas.set("parallel.bucket_size", to_text(size));
    }
  }
  for (const int degree : {tensor / 2, tensor * 2}) ideas.set("parallel.tensor", degree);
  if (policy.stages() == 1) return;
  for (const int stages : {policy.stages() / 2, policy.stages() * 2}) ideas.set("parallel.pipeline", stages);
  ideas.set("parallel.virtual_stages", policy.pipeline.virtual_stages * 2);
}

void add_cluster_ideas(const Scenario& scenario, Ideas& ideas) {
  const Cluster& cluster = scenario.platform.cluster;
  ideas.set("faults", "null", "needs a repair");
  ideas.set("cluster.placement", "packed");
  if (!cluster.spans_fabrics()) return;
  ideas.set("cluster.network.bandwidth",
            fmt::format("{:g} Gbit/s", gigabits_per_second(cluster.network->bandwidth * 2)), "needs hardware");
  if (cluster.network->transport == "tcp") ideas.set("cluster.network.transport", "roce", "needs RDMA");
}

/// Adds what `changes` need for accumulation to make up the same global batch.
void keep_global_batch(const Draft& draft, Count batch, std::vector<std::string>& changes) {
  if (!draft.stated("training.global_batch")) {
    if (draft.with(changes).read().global_batch() == batch) return;
    changes.push_back(fmt::format("training.global_batch={}", batch));
  }
  if (draft.stated("training.accumulation")) changes.emplace_back("training.accumulation=null");
}

}  // namespace

std::vector<Advice> advise(const Draft& draft, const Workers& workers) {
  const Forecast present = make_forecast(draft);
  Ideas ideas;
  add_training_ideas(present.scenario, ideas);
  add_parallel_ideas(present.scenario, ideas);
  add_cluster_ideas(present.scenario, ideas);

  std::vector<std::optional<Advice>> results(ideas.all.size());
  workers.for_each(length(results), [&](int index) {
    auto [changes, caveat] = ideas.all[index];
    try {
      keep_global_batch(draft, present.prediction.global_batch, changes);
      Forecast forecast = make_forecast(draft.with(changes));
      // A warning at the changed key says that the change has no effect, or that the framework refuses it.
      const auto is_about_change = [place = fmt::format(": {}: ", key_of(changes.front()))](
                                       const std::string& warning) { return warning.find(place) != std::string::npos; };
      const auto is_new = [&](const Refusal& refusal) {
        return std::ranges::count(present.scenario.refusals, refusal) == 0;
      };
      if (std::ranges::any_of(forecast.reading.warnings, is_about_change) ||
          std::ranges::any_of(forecast.scenario.refusals, is_new))
        return;
      if (const Bytes on_host = forecast.prediction.memory.on_host; on_host > present.prediction.memory.on_host)
        caveat = fmt::format("takes {} of a node's memory", to_text(on_host));
      const double gain = present.step_time() / forecast.step_time() - 1;
      if (forecast.fits() && (gain >= least_gain || !present.fits()))
        results[index] = {changes, caveat, std::move(forecast), gain};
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
    if (advice.size() < most_advice && keys.insert(key_of(result->changes.front())).second)
      advice.push_back(std::move(*result));
  }
  return advice;
}

}  // namespace steptime
