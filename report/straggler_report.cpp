#include "report/straggler_report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "report/lockstep_report.hpp"

namespace steptime {

std::string spread_text(const StepSeries& steps) {
  return fmt::format("that is the median of {}; the mean is {}, nine in ten end by {}, and the slowest took {}",
                     counted(length(steps.times), "step"), to_text(from_seconds(steps.tally.mean())),
                     to_text(steps.time_at(0.9)), to_text(steps.time_at(1)));
}

Json spread_json(const StepSeries& steps) {
  return {{"count", steps.times.size()},
          {"mean_s", steps.tally.mean()},
          {"median_s", seconds(steps.time_at(0.5))},
          {"percentile_90_s", seconds(steps.time_at(0.9))},
          {"slowest_s", seconds(steps.time_at(1))}};
}

std::string stragglers_text(const Scenario& scenario, const Prediction& prediction, const Stragglers& stragglers) {
  std::string text;
  if (!stragglers.ranks.empty()) {
    const Breakdown& breakdown = prediction.breakdown;
    const double waiting = (breakdown.idle - breakdown.waiting_for_host) / prediction.step_time;
    const bool is_one = stragglers.ranks.size() == 1;
    text = fmt::format("The work of {} takes {}{:.2f} times as long as the others'. ", describe_ranks(stragglers.ranks),
                       is_one ? "" : "up to ", stragglers.slowness);
    if (waiting >= 0.01) {
      text += fmt::format(
          "A profiler would show ranks spending {:.0f}% of the step in communication, but {:.0f}% of the step is "
          "only waiting for others to arrive. ",
          100 * (waiting + breakdown.exposed_communication / prediction.step_time), 100 * waiting);
    }
  }
  if (stragglers.node) {
    text += fmt::format("The busiest link, {}, is slower than other NICs, so its rings go at the pace of {}. ",
                        stragglers.link, scenario.platform.cluster.node_name(*stragglers.node));
  }
  if (const std::optional<Duration>& mended = stragglers.mended_step) {
    text += fmt::format("Fixing that would bring the step to {}, for {:.0f}% more throughput. ", to_text(*mended),
                        100 * (prediction.mean_step_time() / *mended - 1));
  }
  return std::string(trimmed(text));
}

Json stragglers_json(const Stragglers& stragglers) {
  return {{"ranks", stragglers.ranks},
          {"node", stragglers.node ? Json(*stragglers.node) : Json()},
          {"link", stragglers.node ? Json(stragglers.link) : Json()},
          {"mended_step_time_s", stragglers.mended_step ? Json(seconds(*stragglers.mended_step)) : Json()}};
}

}  // namespace steptime
