#include "report/bottleneck_report.hpp"

#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/catalogs.hpp"

namespace steptime::report {
namespace {

/// Whether a search would try fsdp under this framework. One that is never searched may run any of its strategies.
bool recommends_fsdp(const std::string& framework) {
  const std::optional<Value> search = sim::framework_catalog().load(framework).member("search");
  return !search || std::ranges::any_of(search->member("approaches").value().elements(), [](const Value& approach) {
    return approach.member("strategy").value().text() == "fsdp" && !approach.member("dense_only");
  });
}

std::string_view in_words(sim::Category category) {
  constexpr std::array words{"the parameters",
                             "the gradients",
                             "the optimizer's state",
                             "the activations",
                             "the logits",
                             "the gathered parameters",
                             "the communication buffers",
                             "the optimizer's temporaries",
                             "the libraries' workspaces"};
  return words.at(static_cast<std::size_t>(category));
}

/// Lists the changes that would shrink a category of memory, leaving out those that the scenario already makes.
std::vector<std::string_view> remedies(const sim::Scenario& scenario, const sim::Prediction& prediction,
                                       sim::Category category) {
  const sim::Parallelism& parallel = scenario.parallel;
  const sim::Training& training = scenario.training;
  std::vector<std::string_view> found;
  const auto offer = [&](bool applies, std::string_view remedy) {
    if (applies) found.push_back(remedy);
  };
  const models::TensorParallel& tensor_parallel = training.workload.tensor_parallel;
  const int ranks = parallel.mesh.size(models::data_parallel);
  const bool is_sharded = parallel.framework.sharding == sim::Sharding::parameters;
  if (parallel.framework.sharding >= sim::Sharding::gradients && training.accumulation > 1 &&
      parallel.options.gradient_sync == sim::GradientSync::last && parallel.stages() == 1 &&
      parallel.shard_ranks() > 1) {
    offer(true, R"(gradient_sync "every" (Trainer's sync_each_batch), so that no rank holds whole gradients)");
    if (category == sim::Category::gradients) return found;
  }
  if (category == sim::Category::activations || category == sim::Category::logits) {
    const sim::Recompute kind = training.recomputation.kind;
    const double fraction = training.recomputation.fraction;
    offer(training.workload.samples > 1, "a smaller micro_batch");
    offer(category == sim::Category::activations && (kind != sim::Recompute::full || fraction < 1), "full recompute");
    offer(category == sim::Category::logits && training.workload.loss == models::Loss::unfused, "a fused loss");
    offer(category == sim::Category::logits && training.workload.loss != models::Loss::chunked && found.empty(),
          "training.loss=chunked (Liger or Cut Cross Entropy)");
    offer(parallel.mesh.size(models::Axis::tensor) > 1 && !tensor_parallel.sequence_parallel, "sequence_parallel");
    offer(found.empty() && training.counts_tokens,
          scenario.model.reads_sequences() ? "a shorter sequence, or more context parallelism" : "a shorter sequence");
  } else if (prediction.padding > sim::notable_padding) {
    found = {"a smaller shard_group", "flat padding"};
  } else if (category == sim::Category::gathered) {
    offer(parallel.reshard_ranks() != parallel.shard_ranks(), "reshard_after_forward");
    offer(parallel.has_units() && parallel.options.prefetch > 1, "less prefetch");
    offer(!parallel.has_units(), "fewer live_elements and reuse_elements");
  } else {
    offer(category == sim::Category::temporaries, "a fused optimizer");
    const bool runs_fsdp = recommends_fsdp(parallel.framework.name);
    const bool shards_next = !is_sharded && runs_fsdp && parallel.stages() == 1;
    offer(shards_next, ranks > 1 ? "the strategy fsdp" : "the strategy fsdp on more GPUs");
    offer(!shards_next && parallel.framework.sharding == sim::Sharding::none && ranks > 1, "the strategy zero1");
    offer(!shards_next && !is_sharded, ranks > 1 ? "more tensor or pipeline parallelism" : "more GPUs");
    offer(is_sharded, parallel.shard_ranks() < ranks ? "a larger shard_group" : "more GPUs");
    const std::optional<models::Lora>& lora = training.workload.fine_tuning.lora;
    offer(lora && lora->base != models::BaseFormat::nf4, "an nf4 base");
    offer(!lora && ranks == 1 && parallel.options.offload == sim::Offload::none, "offload, or LoRA");
  }
  return found;
}

std::string explain_memory(const sim::Scenario& scenario, const sim::Prediction& prediction) {
  const sim::MemoryReport& memory = prediction.memory;
  if (memory.fits_gpu()) {
    return fmt::format("The job does not fit: offload needs {} on a node that has {}; try more nodes, or less offload.",
                       to_text(memory.on_host), to_text(memory.host_capacity.value()));
  }
  if (memory.if_expandable) {
    return fmt::format(
        "The job does not fit: its tensors leave {} spare, but the allocator's free blocks are too fragmented "
        "to use it. It would {} with expandable segments (training.allocator).",
        to_text(memory.headroom()), memory.if_expandable == sim::Verdict::fits ? "fit" : "fit tightly");
  }
  const sim::Category category = memory.largest();
  const std::vector<std::string_view> advice = remedies(scenario, prediction, category);
  return fmt::format(
      "The job does not fit: {}. The largest part is {}, at {}{}{}.",
      memory.headroom() < Bytes()
          ? fmt::format("it needs {} more than the GPU's {}", to_text(-memory.headroom()), to_text(memory.capacity))
          : fmt::format("the {} that its tensors leave spare is too little for the allocator",
                        to_text(memory.headroom())),
      in_words(category), to_text(memory.at_peak[category]), advice.empty() ? "" : "; try ",
      fmt::join(advice, ", or "));
}

std::string_view in_words(sim::Activity activity) {
  if (activity == sim::Activity::tensor) return "inside tensor groups";
  if (activity == sim::Activity::context) return "passing attention's operands within context groups";
  if (activity == sim::Activity::expert) return "sending tokens to their experts and back";
  if (activity == sim::Activity::pipeline) return "between pipeline stages";
  if (activity == sim::Activity::offload) return "copying to and from the host";
  if (activity == sim::Activity::gather) return "gathering parameters";
  return activity == sim::Activity::reduce ? "reducing gradients" : "small blocking collectives";
}

std::string explain_communication(const sim::Prediction& prediction, const sim::Bottleneck& bottleneck) {
  const std::string opening =
      fmt::format("Communication limits the step: GPUs wait for it {:.0f}% of the time, mostly {}.",
                  100 * bottleneck.share, in_words(bottleneck.activity));
  if (bottleneck.limit == sim::Limit::latency) {
    return opening +
           " No link is busy for even half of that communication, so latency is the cause; larger messages or smaller "
           "groups would help.";
  }
  const sim::LinkTraffic& link = prediction.simulation.traffic.links.front();
  return fmt::format("{} The busiest link, {}, delivers {} of its nameplate {}, and is full for {:.0f}% of the step.",
                     opening, link.name, to_text(link.rate), to_text(link.nameplate),
                     100 * (link.busy / prediction.step_time));
}

std::string explain_waiting(const sim::Prediction& prediction, double share) {
  const sim::Breakdown& breakdown = prediction.breakdown;
  std::string opening =
      fmt::format("The slowest ranks limit the step: GPUs wait for them {:.0f}% of the time.", 100 * share);
  const bool is_by_chance = prediction.steps_differ() || breakdown.host_paused > Duration();
  if (is_by_chance) return opening;
  return fmt::format("{} Rank {} computes longest, for {}.", opening, breakdown.busiest_rank,
                     to_text(breakdown.longest_compute));
}

std::string explain_host(const sim::Scenario& scenario, const sim::Breakdown& breakdown, double share) {
  if (breakdown.host_paused * 2 > breakdown.waiting_for_host) {
    return fmt::format(
        "The host limits the step: GPUs wait for it {:.0f}% of the time, while it launches nothing. Look at data "
        "loading and garbage collection.",
        100 * share);
  }
  const bool can_compile =
      scenario.model.captured() == nullptr && scenario.training.workload.fusion != models::Fusion::compiled;
  return fmt::format(
      "The host limits the step: GPUs wait for it to launch kernels {:.0f}% of the time. A larger micro_batch{} would "
      "help.",
      100 * share, can_compile ? " or compiled kernels" : "");
}

std::string explain_pipeline(const sim::Scenario& scenario, const sim::Prediction& prediction, double share) {
  const sim::Breakdown& breakdown = prediction.breakdown;
  return fmt::format(
      "The pipeline limits the step: stages wait for each other {:.0f}% of the time. Filling and draining it would "
      "take {:.0f}% with even stages, and less with more micro-batches or virtual stages. Stage {} computes longest, "
      "{:.0f}% more than the mean.",
      100 * share, 100 * prediction.ideal_bubble,
      scenario.parallel.mesh.coordinate(breakdown.busiest_rank, models::Axis::pipeline),
      100 * (breakdown.longest_compute / breakdown.compute - 1));
}

std::string explain_offload(const sim::Prediction& prediction, double share) {
  const std::map<sim::Activity, Duration>& compute = prediction.breakdown.compute_by_activity;
  const double update =
      compute.contains(sim::Activity::host_update) ? compute.at(sim::Activity::host_update) / prediction.step_time : 0;
  return fmt::format(
      "Offload limits the step: GPUs wait {:.0f}% of the time for the update on the host, and {:.0f}% for copies over "
      "PCIe. More accumulation would spread the update's cost.",
      100 * update, 100 * (share - update));
}

std::string explain_compute(const sim::Scenario& scenario, const sim::Prediction& prediction,
                            const sim::Bottleneck& bottleneck) {
  if (prediction.step_time == Duration()) return "The step takes no time.";
  const sim::Breakdown& breakdown = prediction.breakdown;
  const Duration waiting = breakdown.idle - breakdown.waiting_for_host;
  if (scenario.parallel.stages() > 1 &&
      waiting > std::max(breakdown.exposed_communication, breakdown.waiting_for_host)) {
    return fmt::format(
        "GPUs compute for {:.1f}% of the step. The largest loss is the pipeline's bubble: stages wait for each other "
        "{:.1f}% of the time, and would wait less with more micro-batches or virtual stages.",
        100 * bottleneck.share, 100 * (waiting / prediction.step_time));
  }
  return fmt::format("Compute limits the step: GPUs are busy {:.1f}% of the time{}.", 100 * bottleneck.share,
                     bottleneck.max_saving >= 0.0005
                         ? fmt::format(", and free communication would save at most {:.1f}%",
                                       std::ceil(1000 * bottleneck.max_saving) / 10)
                         : "");
}

}  // namespace

std::string explain_bottleneck(const sim::Scenario& scenario, const sim::Prediction& prediction,
                               const sim::Bottleneck& bottleneck) {
  switch (bottleneck.limit) {
    case sim::Limit::memory:
      return explain_memory(scenario, prediction);
    case sim::Limit::bandwidth:
    case sim::Limit::latency:
      return explain_communication(prediction, bottleneck);
    case sim::Limit::slow_ranks:
      return explain_waiting(prediction, bottleneck.share);
    case sim::Limit::host:
      return explain_host(scenario, prediction.breakdown, bottleneck.share);
    case sim::Limit::pipeline:
      return explain_pipeline(scenario, prediction, bottleneck.share);
    case sim::Limit::offload:
      return explain_offload(prediction, bottleneck.share);
    case sim::Limit::compute:
      break;
  }
  return explain_compute(scenario, prediction, bottleneck);
}

}  // namespace steptime::report
