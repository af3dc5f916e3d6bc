#pragma once

#include <string>

#include "sim/analysis/prediction.hpp"

namespace steptime {

enum class Limit { memory, compute, bandwidth, latency, slow_ranks, host, pipeline, offload };
inline constexpr auto limits = vocabulary<Limit>("limit", "memory", "compute", "bandwidth", "latency", "slow_ranks",
                                                 "host", "pipeline", "offload");

struct Bottleneck {
  Limit limit;
  /// In plain words.
  std::string explanation;
  /// Given only where bandwidth is the limit.
  std::optional<std::string> link;
};

Bottleneck find_bottleneck(const Scenario& scenario, const Prediction& prediction);
/// For a job that does not fit.
Bottleneck explain_memory(const Scenario& scenario, const Prediction& prediction);

}  // namespace steptime
