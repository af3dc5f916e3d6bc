#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/section.hpp"
#include "core/units.hpp"
#include "core/value.hpp"
#include "models/model.hpp"
#include "sim/collectives/library.hpp"
#include "sim/engine/noise.hpp"
#include "sim/scenario/calibration.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/software.hpp"
#include "sim/training/call_faults.hpp"
#include "sim/training/parallelism.hpp"
#include "sim/training/training.hpp"

namespace steptime::sim {

/// What one owned GPU costs, in the run's currency.
struct Ownership {
  /// The write-off and the upkeep, which accrue whether or not the GPU works.
  double per_hour = 0;
  /// The electricity.
  double per_working_hour = 0;
  double utilisation = 1;

  double per_useful_hour() const { return per_hour / utilisation + per_working_hour; }
};

/// A whole training run, as a scenario's `job` describes it.
struct TrainingRun {
  std::optional<double> samples;
  /// The critical batch size, in samples. If it is given, `samples` is what a very small batch would need.
  std::optional<double> critical_batch;
  std::optional<Period> deadline;
  /// The rent of one GPU.
  std::optional<double> price_per_gpu_hour;
  std::optional<Ownership> owned;
  std::optional<double> budget;
  std::string currency;

  /// One node's mean time between failures. If it is absent, nothing fails.
  std::optional<Period> node_mtbf;
  Period checkpoint_time;
  Period restart_time;
  /// The working time between two checkpoints. By default it is the interval with the best goodput.
  std::optional<Period> checkpoint_interval;

  /// Returns what the run pays per GPU-hour: the rent if there is one, and otherwise the cost of owning.
  std::optional<double> hourly_cost() const {
    return price_per_gpu_hour || !owned ? price_per_gpu_hour : owned->per_useful_hour();
  }
};

/// What collectives need: the part of a scenario that does not depend on a model.
struct Platform {
  topologies::Cluster cluster;
  CollectiveSettings collectives;
  /// How many times as long these ranks' kernels take.
  std::map<Rank, double> slow_ranks;
  std::map<Rank, std::vector<CallFault>> call_faults;
  Noise noise;
  /// The scenario's calibration, or null. Its constants are already applied to `cluster` and `collectives`.
  std::shared_ptr<const Calibration> calibration;
  /// The keys of the constants that the scenario gives, and that a calibration therefore leaves alone.
  std::set<std::string_view> stated_constants;
};

/// What reading a scenario found besides its meaning.
struct Reading {
  std::vector<Diagnostic> warnings;
  /// The scenario's document, with every default filled in.
  std::shared_ptr<const Json> resolved;
};

struct Scenario {
  std::string description;
  models::Model model;
  Platform platform;
  Parallelism parallel;
  Training training;
  std::optional<TrainingRun> training_run;
  Software software;
  std::vector<Refusal> refusals;
  /// What the real job does that the prediction leaves out.
  std::vector<std::string> not_modelled;

  Count global_batch() const {
    return checked_product(training.workload.samples * parallel.mesh.size(models::Axis::data), training.accumulation);
  }
};

/// A scenario's document, with `assignments` on top as --set gives them.
Settings scenario_settings(Value document, const std::vector<std::string>& assignments = {},
                           const Files& files = disk_files());
/// Whether the settings name a GPU, or a system that has one.
bool names_gpu(const Settings& settings);
/// Removes the `calibration` key, since a scenario may name the calibration that is about to be made.
Value without_calibration(const Value& scenario);

/// Reads another tool's file as defaults beneath a scenario whose model and software have been read. Adds to
/// `not_modelled` what the file asks for and the prediction leaves out. The simulator itself knows no such format.
using ForeignReader =
    std::function<void(Section& root, const Scenario& so_far, std::vector<std::string>& not_modelled)>;

// These two throw InputError. Most callers want load_scenario, which brings its own ForeignReader.
Scenario read_scenario(const Settings& settings, Reading& reading, const ForeignReader& read_foreign);
Platform read_platform(const Settings& settings, Reading& reading);

}  // namespace steptime::sim
