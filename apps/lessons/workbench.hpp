// Where a lesson gets its scenarios: one base, the student's changes, and then the lesson's.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/report.hpp"
#include "frameworks/load.hpp"
#include "sim/analysis/prediction.hpp"

namespace steptime::lessons {

class Workbench {
 public:
  struct Trial {
    sim::Scenario scenario;
    sim::Prediction prediction;
  };

  /// `assignments` are the student's --set options.
  Workbench(Value scenario, std::vector<std::string> assignments)
      : base_(sim::scenario_settings(std::move(scenario), assignments)), assignments_(std::move(assignments)) {}

  /// Returns the lesson's scenario with the student's changes, for a lesson to take sizes from.
  sim::Scenario base() const { return frameworks::load_scenario(base_); }
  /// Returns the base scenario with the lesson's own changes on top, and records it for export under `name`.
  sim::Scenario vary(const std::string& name, const std::vector<std::string>& changes);
  /// Calls `vary` and simulates the result. Throws InputError if the job hangs.
  Trial simulate(const std::string& name, const std::vector<std::string>& changes);

  /// The settings of each scenario, by its name.
  const std::map<std::string, Settings>& scenarios() const { return scenarios_; }
  std::vector<std::string> warnings() const;

 private:
  Settings base_;
  std::vector<std::string> assignments_;
  std::map<std::string, Settings> scenarios_;
  /// How many of the scenarios change each key.
  std::map<std::string, std::size_t> changed_;
};

/// Draws rank 0's timeline of each prediction under its caption, all to one scale.
void draw_steps(const std::vector<std::pair<std::string, sim::Prediction>>& steps, Report& report);
/// Returns by how much `value` exceeds `expected`, as in "+3.1%".
std::string excess_text(double value, double expected);

// The lessons. Each has a file of the same name in presets/lessons.
void teach_gradients(Workbench& bench, Report& report);
void teach_ring(Workbench& bench, Report& report);
void teach_small_tensors(Workbench& bench, Report& report);
void teach_overlap(Workbench& bench, Report& report);
void teach_memory(Workbench& bench, Report& report);
void teach_zero(Workbench& bench, Report& report);
void teach_stage_3(Workbench& bench, Report& report);
void teach_silent_failures(Workbench& bench, Report& report);
void teach_straggler(Workbench& bench, Report& report);
void teach_critical_batch(Workbench& bench, Report& report);

/// Returns the first lesson's scenario, for other lessons that train.
sim::Scenario small_network_scenario(const std::vector<std::string>& changes);

}  // namespace steptime::lessons
