#pragma once

#include <string>

#include "sim/analysis/prediction.hpp"

namespace steptime::sim {

enum class Limit { memory, compute, bandwidth, latency, slow_ranks, host, pipeline, offload };
inline constexpr auto limits = vocabulary<Limit>("limit", "memory", "compute", "bandwidth", "latency", "slow_ranks",
                                                 "host", "pipeline", "offload");

/// What limits a step. report/bottleneck_report.hpp puts it into words.
struct Bottleneck {
  Limit limit = Limit::compute;
  /// The share of the step that the limit costs. For compute, the share for which GPUs are busy.
  double share = 0;
  /// Under a limit of bandwidth or latency, the communication that is exposed longest.
  Activity activity = Activity::other;
  /// Under a limit of bandwidth, the busiest link.
  std::optional<std::string> link;
  /// Under a limit of compute, the most that free communication could save, as a share of the step.
  double max_saving = 0;
};

Bottleneck find_bottleneck(const Scenario& scenario, const Prediction& prediction);

}  // namespace steptime::sim
