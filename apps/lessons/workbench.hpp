// Where a lesson gets its scenarios: one base, the student's changes, and then the lesson's.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "apps/lessons/lessons.hpp"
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

  /// Keeps a figure for the lesson's question and exercises.
  void note(const std::string& name, FigureValue figure) { figures_.insert_or_assign(name, std::move(figure)); }
  /// Puts the lesson's question after what the report has so far, which must not give the answer away.
  void ask(const Report& report) { question_place_ = report.parts.size(); }

  const Settings& settings() const { return base_; }
  const Figures& figures() const { return figures_; }
  std::size_t question_place() const { return question_place_; }
  /// The settings of each scenario, by its name.
  const std::map<std::string, Settings>& scenarios() const { return scenarios_; }
  std::vector<std::string> warnings() const;

 private:
  Settings base_;
  std::vector<std::string> assignments_;
  std::map<std::string, Settings> scenarios_;
  /// How many of the scenarios change each key.
  std::map<std::string, std::size_t> changed_;
  Figures figures_;
  std::size_t question_place_ = 0;
};

/// Shows a formula above its inputs, each of which is a symbol, a value and a meaning.
void show_formula(const std::string& formula, const std::vector<Row>& inputs, Report& report);

/// One rank's step, under a caption.
struct DrawnStep {
  std::string caption;
  sim::Prediction prediction;
  Rank rank = 0;
};

/// Draws the timelines, all to one scale.
void draw_steps(const std::vector<DrawnStep>& steps, Report& report);

std::string time_text(double seconds);
std::string gigabytes(double bytes);
inline std::string gigabytes(Bytes size) { return gigabytes(real(size.count())); }
FigureValue size_figure(Bytes size);
FigureValue ratio_figure(double ratio);
FigureValue share_figure(double share);
/// Appends a formula's time, the simulated one and their difference.
Row beside(Row row, double formula, Duration simulated);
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
void teach_four_parallelisms(Workbench& bench, Report& report);
void teach_experts(Workbench& bench, Report& report);

/// Returns the first lesson's scenario, for other lessons that train.
sim::Scenario small_network_scenario(const std::vector<std::string>& changes);

}  // namespace steptime::lessons
