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
  const int ranks = scenario.platform.cluster.ranks();
  const bool is_sharded = policy.sharding == Sharding::parameters;
  if (category == Category::activations || category == Category::logits) {
    const auto& [kind, fraction] = training.recomputation;
    offer(training.workload.samples > 1, "a smaller micro_batch");
    offer(category == Category::activations && (kind != Recompute::full || fraction < 1), "full recompute");
    offer(category == Category::logits && training.workload.loss == Loss::unfused, "a fused loss");
    offer(found.empty() && training.counts_tokens, "a shorter sequence");
  } else if (prediction.padding > notable_padding) {
    found = {"a smaller shard_group", "flat padding"};
  } else if (category == Category::gathered) {
    offer(policy.reshard_group < policy.shard_group, "reshard_after_forward");
    offer(policy.prefetch > 1, "less prefetch");
  } else if (category == Category::gradients && policy.sharding >= Sharding::gradients && training.accumulation > 1 &&
             policy.gradient_sync == GradientSync::last) {
    found = {R"(gradient_sync "shard")"};
  } else {
    offer(category == Category::temporaries, "a fused optimizer");
    offer(!is_sharded, ranks > 1 ? "the strategy fsdp" : "the strategy fsdp on several GPUs");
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

}  // namespace

Bottleneck find_bottleneck(const Scenario& scenario, const Prediction& prediction) {
  if (!prediction.memory.fits()) return explain_memory(scenario, prediction);
  const Breakdown& breakdown = prediction.breakdown;
  if (prediction.step_time == Duration()) return {Limit::compute, "The step takes no time."};
  const double idle = breakdown.idle / prediction.step_time;
  const double exposed = breakdown.exposed_communication / prediction.step_time;
  // Ranks also wait for those whose own collectives are slow, and then it is the network that is at fault.
  const double uneven_compute = (breakdown.longest_compute - breakdown.compute) / prediction.step_time;
  const double network = exposed + std::max(0.0, idle - uneven_compute);
  if (uneven_compute >= std::max(network, notable_share)) return explain_waiting(breakdown, idle);
  if (network >= notable_share && exposed > 0) return explain_communication(prediction, network);
  return {
      Limit::compute,
      fmt::format(
          "Compute limits the step: GPUs are busy {:.1f}% of the time{}.",
          100 * (breakdown.compute / prediction.step_time),
          network < 0.0005 ? "" : fmt::format(", and free communication would save at most {:.1f}%", 100 * network))};
}

}  // namespace steptime
