#pragma once

#include "planning/time_to_train.hpp"
#include "sim/analysis/bottleneck.hpp"
#include "sim/analysis/range.hpp"
#include "sim/analysis/stragglers.hpp"

namespace steptime {

inline constexpr int usual_links = 10;

/// A prediction with all that its reports say, worked out once: finding stragglers simulates the job again.
struct AnalysedRun {
  Scenario scenario;
  Prediction prediction;

  // These say nothing if the job hangs.
  Bottleneck bottleneck;
  StepRange range;
  std::optional<TimeToTrain> job;
  std::optional<Stragglers> stragglers;
};

/// Keeps the `most_links` busiest links. Throws InputError.
AnalysedRun analyse_run(Scenario scenario, int most_links = usual_links);

}  // namespace steptime
