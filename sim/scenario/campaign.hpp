#pragma once

#include <optional>

#include "core/units.hpp"

namespace steptime {

/// A whole training run, as a scenario's `job` describes it.
struct Campaign {
  std::optional<double> samples;
  /// In samples. With one, `samples` is what a very small batch would need.
  std::optional<double> critical_batch;
  std::optional<Period> deadline;
  std::optional<double> price_per_gpu_hour;

  /// Without one, nothing fails.
  std::optional<Period> node_mtbf;
  Period checkpoint_time;
  Period restart_time;
  /// Of the work between two checkpoints; by default the best.
  std::optional<Period> checkpoint_interval;
};

}  // namespace steptime
