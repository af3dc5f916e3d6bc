#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/analysis/bottleneck.hpp"
#include "sim/catalogs.hpp"

namespace steptime {
namespace {

std::string_view in_words(Category category) {
  constexpr std::array words{
      "the parameters", "the gradients",           "the optimizer's state",     "the activations",
      "the logits",     "the gathered parameters", "the communication buffers", "the optimizer's temporaries"};
  return words.at(static_cast<std::size_t>(category));
}

/// What would shrink a category, of the things that the scenario does not do already.
std::vector<std::string_view> remedies(const Scenario& scenario, const Prediction& prediction, Category category) {
  const Policy& policy = scenario.policy;
  const Training& training = scenario.training;
  std::vector<std::string_view> found;
  const auto offer = [&](bool applies, std::string_view remedy) {
    if (applies) found.push_back(remedy);
  };
  const TensorParallel& tensor_parallel = training.workload.tensor_parallel;
  const int ranks = policy.mesh.size(data_parallel);
  const bool is_sharded = policy.framework.sharding == Sharding::parameters;
  if (policy.framework.sharding >= Sharding::gradients && training.accumulation > 1 &&
      policy.options.gradient_sync == GradientSync::last && policy.stages() == 1 && policy.shard_ranks() > 1) {
    offer(true, R"(gradient_sync "every" (Trainer's sync_each_batch), so that no rank holds whole gradients)");
    if (category == Category::gradients) return found;
  }
  if (category == Category::activations || category == Category::logits) {
    const auto& [kind, fraction, replays_whole_layers] = training.recomputation;
    offer(training.workload.samples > 1, "a smaller micro_batch");
    offer(category == Category::activations && (kind != Recompute::full || fraction < 1), "full recompute");
    offer(category == Category::logits && training.workload.loss == Loss::unfused, "a fused loss");
    offer(category == Category::logits && training.workload.loss == Loss::fused && found.empty(), "a chunked loss");
    offer(policy.mesh.size(Axis::tensor) > 1 && !tensor_parallel.sequence_parallel, "sequence_parallel");
    offer(found.empty() && training.counts_tokens, "a shorter sequence, or more context parallelism");
  } else if (prediction.padding > notable_padding) {
    found = {"a smaller shard_group", "flat padding"};
  } else if (category == Category::gathered) {
    offer(policy.reshard_ranks() != policy.shard_ranks(), "reshard_after_forward");
    offer(policy.has_units() && policy.options.prefetch > 1, "less prefetch");
    offer(!policy.has_units(), "fewer live_elements and reuse_elements");
  } else {
    offer(category == Category::temporaries, "a fused optimizer");
    const bool runs_fsdp =
        framework_catalog().load(policy.framework.name).member("strategies").value().member("fsdp").has_value();
    const bool shards_next = !is_sharded && runs_fsdp && policy.stages() == 1;
    offer(shards_next, ranks > 1 ? "the strategy fsdp" : "the strategy fsdp on more GPUs");
    offer(!shards_next && policy.framework.sharding == Sharding::none && ranks > 1, "the strategy zero1");
    offer(!shards_next && !is_sharded, ranks > 1 ? "more tensor or pipeline parallelism" : "more GPUs");
    offer(is_sharded, policy.shard_ranks() < ranks ? "a larger shard_group" : "more GPUs");
    const std::optional<Lora>& lora = training.workload.tuning.lora;
    offer(lora && lora->base != BaseFormat::nf4, "an nf4 base");
    offer(!lora && ranks == 1 && policy.options.offload == Offload::none, "offload, or LoRA");
  }
  return found;
}

}  // namespace

Bottleneck explain_memory(const Scenario& scenario, const Prediction& prediction) {
  const MemoryReport& memory = prediction.memory;
  if (memory.fits_gpu()) {
    return {
        Limit::memory,
        fmt::format("The job does not fit: offload needs {} on a node that has {}; try more nodes, or less offload.",
                    to_text(memory.on_host), to_text(memory.host_capacity.value()))};
  }
  const Category category = memory.largest();
  const std::vector<std::string_view> advice = remedies(scenario, prediction, category);
  return {Limit::memory,
          fmt::format("The job does not fit: it needs {} more than the GPU's {}. The largest part is {}, at {}{}{}.",
                      to_text(-memory.headroom()), to_text(memory.capacity), in_words(category),
                      to_text(memory.at_peak[category]), advice.empty() ? "" : "; try ", fmt::join(advice, ", or "))};
}

}  // namespace steptime
