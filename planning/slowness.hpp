// Which single cause would make a job as slow as it was measured to be.
//
// Each cause is simulated. One that has a size is grown until the step matches. One that has none explains the gap if
// it brings the step within a tenth of the measured one, and closes more than half of the gap.
#pragma once

#include "core/parallel.hpp"
#include "planning/result.hpp"

namespace steptime::planning {

struct Suspect {
  enum class Cause {
    tcp_fallback,
    no_p2p,
    one_nic,
    sync_every_micro_batch,
    slow_link,
    straggler,
    slow_gpus,
    data_loading
  };
  enum class Fit { explains, too_small, too_large };

  Cause cause;
  Fit fit = Fit::too_small;
  /// How large it would have to be, where it has a size: a slowdown, bytes a second for each node, or seconds a step.
  std::optional<double> size;
  /// The least and the most, where the size depends on which node has the fault.
  std::optional<std::pair<double, double>> sizes;
  /// With it, at that size or else at the nearest that is plausible.
  Duration step_time;
  /// As for --set.
  std::vector<std::string> changes;
};

inline constexpr auto causes =
    vocabulary<Suspect::Cause>("cause", "tcp_fallback", "no_p2p", "one_nic", "sync_every_micro_batch", "slow_link",
                               "straggler", "slow_gpus", "data_loading");

struct Slowness {
  Duration measured;
  Duration predicted;
  sim::StepRange range;
  /// Those that could apply to the job; none unless it is 2% slower than predicted.
  std::vector<Suspect> suspects;
};

Slowness explain_slowness(const Settings& settings, Duration measured, const Workers& workers);

}  // namespace steptime::planning
