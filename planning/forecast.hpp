#pragma once

#include "frameworks/load.hpp"
#include "planning/time_to_train.hpp"
#include "sim/analysis/bottleneck.hpp"
#include "sim/analysis/range.hpp"

namespace steptime {

/// A prediction with what follows from it, and without its Programs and Timeline, so that many can be kept.
struct Forecast {
  Settings draft;
  Reading reading;
  Scenario scenario;
  Prediction prediction;
  Bottleneck bottleneck;
  StepRange range;
  std::optional<TimeToTrain> job;

  int gpus() const { return scenario.platform.cluster.ranks(); }
  bool fits() const { return prediction.memory.fits(); }
  Duration step_time() const { return prediction.mean_step_time(); }
};

/// Throws InputError, also if the job hangs.
Forecast make_forecast(const Settings& draft);
/// The same, from what Draft::read and build_job gave.
Forecast make_forecast(const Settings& draft, Reading reading, Scenario scenario, Prediction built);

}  // namespace steptime
