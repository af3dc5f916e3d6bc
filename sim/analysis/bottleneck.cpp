#include "sim/analysis/bottleneck.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace steptime {
namespace {

/// A loss below this share of the step is not worth calling the bottleneck.
constexpr double notable_share = 0.15;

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
  const Split& split = training.workload.split;
  const int ranks = policy.data_ranks * split.context;
  const bool is_sharded = policy.sharding == Sharding::parameters;
  if (category == Category::activations || category == Category::logits) {
    const auto& [kind, fraction, replays_whole_layers] = training.recomputation;
    offer(training.workload.samples > 1, "a smaller micro_batch");
    offer(category == Category::activations && (kind != Recompute::full || fraction < 1), "full recompute");
    offer(category == Category::logits && training.workload.loss == Loss::unfused, "a fused loss");
    offer(category == Category::logits && training.workload.loss == Loss::fused && found.empty(), "a chunked loss");
    offer(split.tensor > 1 && !split.sequence_parallel, "sequence_parallel");
    offer(found.empty() && training.counts_tokens, "a shorter sequence");
  } else if (prediction.padding > notable_padding) {
    found = {"a smaller shard_group", "flat padding"};
  } else if (category == Category::gathered) {
    offer(policy.reshard_group < policy.shard_group, "reshard_after_forward");
    offer(policy.has_units() && policy.prefetch > 1, "less prefetch");
    offer(!policy.has_units(), "fewer live_elements and reuse_elements");
  } else if (category == Category::gradients && policy.sharding >= Sharding::gradients && training.accumulation > 1 &&
             policy.gradient_sync == GradientSync::last) {
    found = {R"(gradient_sync "shard")"};
  } else {
    offer(category == Category::temporaries, "a fused optimizer");
    const bool splits_model = split.tensor > 1 || policy.pipeline.stages > 1;
    offer(splits_model && policy.sharding == Sharding::none && ranks > 1, "the strategy zero1");
    offer(splits_model && !is_sharded, "more tensor or pipeline parallelism");
    offer(!splits_model && !is_sharded, ranks > 1 ? "the strategy fsdp" : "the strategy fsdp on several GPUs");
    offer(is_sharded, policy.shard_group < ranks ? "a larger shard_group" : "more GPUs");
  }
  return found;
}

Bottleneck explain_memory(const Scenario& scenario, const Prediction& prediction) {
  const MemoryReport& memory = prediction.memory;
  const Category category = memory.largest();
  const std::vector<std::string_view> advice = remedies(scenario, prediction, category);
  return {Limit::memory,
          fmt::format("The job does not fit: it needs {} more than the GPU's {}. The largest part is {}, at {}{}{}.",
                      to_text(-memory.headroom()), to_text(memory.capacity), in_words(category),
                      to_text(memory.at_peak[category]), advice.empty() ? "" : "; try ", fmt::join(advice, ", or "))};
}

std::string_view in_words(Activity activity) {
  if (activity == Activity::tensor) return "inside tensor groups";
  if (activity == Activity::context) return "passing keys and values round context groups";
  if (activity == Activity::pipeline) return "between pipeline stages";
  if (activity == Activity::gather) return "gathering parameters";
  return activity == Activity::reduce ? "reducing gradients" : "small blocking collectives";
}

Activity largest(const std::map<Activity, Duration>& times) {
  return std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; })->first;
}

Bottleneck explain_communication(const Prediction& prediction, double share) {
  const Breakdown& breakdown = prediction.breakdown;
  const std::string opening =
      fmt::format("Communication limits the step: GPUs wait for it {:.0f}% of the time, mostly {}.", 100 * share,
                  in_words(largest(breakdown.exposed_by_activity)));
  const std::vector<LinkTraffic>& links = prediction.simulation.traffic.links;
  if (links.empty() || links.front().busy * 2 < breakdown.communication) {
    return {Limit::latency, opening +
                                " No link is busy for even half of that communication, so latency is the cause; "
                                "larger messages or smaller groups would help."};
  }
  const LinkTraffic& link = links.front();
  return {Limit::bandwidth,
          fmt::format("{} The busiest link, {}, delivers {} of its nameplate {}, and is full for {:.0f}% of the step.",
                      opening, link.name, to_text(link.rate), to_text(link.nameplate),
                      100 * (link.busy / prediction.step_time)),
          link.name};
}

Bottleneck explain_waiting(const Breakdown& breakdown, double share) {
  return {
      Limit::slow_ranks,
      fmt::format(
          "The slowest ranks limit the step: GPUs wait for them {:.0f}% of the time. Rank {} computes longest, for {}.",
          100 * share, breakdown.busiest_rank, to_text(breakdown.longest_compute))};
}

Bottleneck explain_host(double share) {
  return {Limit::host,
          fmt::format("The host limits the step: GPUs wait for it to launch kernels {:.0f}% of the time. A "
                      "larger micro_batch or compiled kernels would help.",
                      100 * share)};
}

/// The share of a step for which even stages with free transfers would stand idle.
double bubble_share(const Scenario& scenario) {
  const Pipeline& pipeline = scenario.policy.pipeline;
  const double bubble = real(pipeline.stages - 1) / pipeline.virtual_stages;
  return bubble / (bubble + real(scenario.training.accumulation));
}

Bottleneck explain_pipeline(const Scenario& scenario, const Breakdown& breakdown, double share) {
  const int ranks_in_stage = scenario.platform.cluster.ranks() / scenario.policy.pipeline.stages;
  return {
      Limit::pipeline,
      fmt::format("The pipeline limits the step: stages wait for each other {:.0f}% of the time. Filling and draining "
                  "it would take {:.0f}% with even stages, and less with more micro-batches or virtual stages. Stage "
                  "{} computes longest, {:.0f}% more than the mean.",
                  100 * share, 100 * bubble_share(scenario), breakdown.busiest_rank / ranks_in_stage,
                  100 * (breakdown.longest_compute / breakdown.compute - 1))};
}

}  // namespace

Bottleneck find_bottleneck(const Scenario& scenario, const Prediction& prediction) {
  if (!prediction.memory.fits()) return explain_memory(scenario, prediction);
  const Breakdown& breakdown = prediction.breakdown;
  if (prediction.step_time == Duration()) return {Limit::compute, "The step takes no time."};
  const double host = breakdown.waiting_for_host / prediction.step_time;
  const double idle = breakdown.idle / prediction.step_time - host;
  const double exposed = breakdown.exposed_communication / prediction.step_time;
  const double uneven_compute = (breakdown.longest_compute - breakdown.compute) / prediction.step_time;
  const bool has_pipeline = scenario.policy.pipeline.stages > 1;
  // Ranks also wait for those whose own collectives are slow, and then it is the network that is at fault.
  const double waiting = std::min(idle, uneven_compute + bubble_share(scenario));
  const double network = exposed + idle - waiting;
  if (host >= std::max({network, waiting, notable_share})) return explain_host(host);
  if (waiting >= std::max(network, notable_share) && breakdown.compute > Duration()) {
    const bool has_unlike_ranks =
        !scenario.platform.slow_ranks.empty() || scenario.platform.cluster.gpu_kinds.size() > 1;
    return has_pipeline && (!has_unlike_ranks || uneven_compute < waiting / 2)
               ? explain_pipeline(scenario, breakdown, idle)
               : explain_waiting(breakdown, idle);
  }
  if (network >= notable_share && exposed > 0) return explain_communication(prediction, network);
  return {
      Limit::compute,
      fmt::format(
          "Compute limits the step: GPUs are busy {:.1f}% of the time{}.",
          100 * (breakdown.compute / prediction.step_time),
          network < 0.0005 ? "" : fmt::format(", and free communication would save at most {:.1f}%", 100 * network))};
}

}  // namespace steptime
