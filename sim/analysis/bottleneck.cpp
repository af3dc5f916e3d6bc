#include "sim/analysis/bottleneck.hpp"

#include <algorithm>

#include <fmt/format.h>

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

std::string_view remedy(Category category) {
  switch (category) {
    case Category::activations:
      return "a smaller micro_batch, or recompute";
    case Category::logits:
      return "a smaller micro_batch, or a fused loss";
    case Category::gathered:
      return "reshard_after_forward, or less prefetch";
    case Category::temporaries:
      return "a fused optimizer";
    default:
      return "sharding over more GPUs";
  }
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
  return {Limit::bandwidth, fmt::format("{} The busiest link, {} ({}), is full for {:.0f}% of the step.", opening,
                                        link.name, to_text(link.nameplate), 100 * (link.busy / prediction.step_time))};
}

}  // namespace

Bottleneck find_bottleneck(const Prediction& prediction) {
  if (const MemoryReport& memory = prediction.memory; !memory.fits()) {
    const Category category = memory.largest();
    return {
        Limit::memory,
        fmt::format("The job does not fit: it needs {} more than the GPU's {}. The largest part is {}, at {}; try {}.",
                    to_text(-memory.headroom()), to_text(memory.capacity), in_words(category),
                    to_text(memory.at_peak[category]), remedy(category))};
  }
  const Breakdown& breakdown = prediction.breakdown;
  if (prediction.step_time == Duration()) return {Limit::compute, "The step takes no time."};
  const double idle = breakdown.idle / prediction.step_time;
  const double exposed = breakdown.exposed_communication / prediction.step_time;
  if (idle >= std::max(exposed, notable_share)) {
    return {Limit::slow_ranks,
            fmt::format("The slowest ranks limit the step: GPUs wait for them {:.0f}% of the time.", 100 * idle)};
  }
  if (exposed >= notable_share) return explain_communication(prediction, exposed);
  return {Limit::compute,
          fmt::format(
              "Compute limits the step: GPUs are busy {:.0f}% of the time{}.",
              100 * (breakdown.compute / prediction.step_time),
              exposed == 0 ? "" : fmt::format(", and free communication would save at most {:.1f}%", 100 * exposed))};
}

}  // namespace steptime
