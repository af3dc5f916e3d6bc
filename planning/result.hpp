#pragma once

#include "frameworks/load.hpp"
#include "planning/time_to_train.hpp"
#include "sim/analysis/bottleneck.hpp"
#include "sim/analysis/range.hpp"
#include "sim/analysis/stragglers.hpp"

namespace steptime::planning {

inline constexpr int default_links = 10;

/// A scenario, its prediction, and all that follows from them.
struct Result {
  Settings settings;
  sim::Reading reading;
  sim::Scenario scenario;
  sim::Prediction prediction;
  // The next four members keep their defaults if the job hangs.
  sim::Bottleneck bottleneck;
  sim::StepRange range;
  std::optional<TimeToTrain> time_to_train;
  std::optional<sim::Stragglers> stragglers;

  int gpus() const { return scenario.platform.cluster.ranks(); }
  bool fits() const { return prediction.memory.fits(); }
  Duration step_time() const { return prediction.mean_step_time(); }
};

/// Returns what the settings of the result's own software cannot express, each as `path=value`.
std::vector<std::string> inexpressible(const Result& result);
/// Whether the software's settings can express all that `after` changes of `before`.
bool is_expressible_change(const Result& before, const Result& after);

/// A scenario that has been read, and whose Programs and memory are known. That is the quicker part of a Result.
struct BuiltScenario {
  Settings settings;
  sim::Reading reading;
  sim::Scenario scenario;
  sim::BuiltJob job;
};

/// `accept` sees the scenario once it is read, and may throw to refuse it. Throws InputError.
BuiltScenario build_scenario(const Settings& settings,
                             const std::function<void(const sim::Scenario&, const sim::Reading&)>& accept = {});

/// Stops before the allocator's replay, for a search that has no use for a job whose tensors alone are too large.
BuiltScenario draft_scenario(const Settings& settings,
                             const std::function<void(const sim::Scenario&, const sim::Reading&)>& accept);

/// Simulates the job, and again without its stragglers if it has any. Keeps the `max_links` busiest links.
Result full_result(BuiltScenario built, int max_links = default_links, const Workers& workers = Workers::alone());

// These two are for keeping many results. They drop the Programs and the Timeline, and look for no stragglers.
// They throw InputError if the job hangs.
Result brief_result(BuiltScenario built, const Workers& workers = Workers::alone());
Result brief_result(const Settings& settings, const Workers& workers = Workers::alone());

}  // namespace steptime::planning
