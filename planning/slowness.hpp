// Which single cause would make a job as slow as it was measured to be.
//
// Each cause is simulated. A cause that has a size is grown until the step matches. A cause without a size explains the
// gap if it brings the step within a tenth of the measured step, and closes more than half of the gap.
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
  /// How large the cause would have to be, if it has a size: a slowdown, bytes per second per node, or seconds per
  /// step.
  std::optional<double> size;
  /// The min and max of the size, where it depends on which node has the fault.
  std::optional<std::pair<double, double>> sizes;
  /// The step time with the cause at that size, or else at the nearest size that is plausible.
  Duration step_time;
  /// The assignments that reproduce the cause, in the syntax of --set.
  std::vector<std::string> changes;
};

inline constexpr auto causes =
    vocabulary<Suspect::Cause>("cause", "tcp_fallback", "no_p2p", "one_nic", "sync_every_micro_batch", "slow_link",
                               "straggler", "slow_gpus", "data_loading");

struct Slowness {
  Duration measured;
  Duration predicted;
  sim::StepRange range;
  /// The causes that could apply to the job. The list is empty unless the job is at least 2% slower than predicted.
  std::vector<Suspect> suspects;
};

Slowness explain_slowness(const Settings& settings, Duration measured, const Workers& workers);

}  // namespace steptime::planning
