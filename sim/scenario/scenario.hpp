#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/value.hpp"
#include "models/model.hpp"
#include "sim/collectives/library.hpp"
#include "sim/engine/noise.hpp"
#include "sim/scenario/calibration.hpp"
#include "sim/scenario/campaign.hpp"
#include "sim/scenario/software.hpp"
#include "sim/training/missteps.hpp"
#include "sim/training/policy.hpp"
#include "sim/training/training.hpp"

namespace steptime {

/// What collectives need: the part of a scenario that does not depend on a model.
struct Platform {
  Cluster cluster;
  CollectiveSettings collectives;
  /// How many times as long these ranks' kernels take.
  std::map<Rank, double> slow_ranks;
  std::map<Rank, std::vector<Misstep>> missteps;
  Noise noise;
  /// Already applied, if there is one.
  std::shared_ptr<const Calibration> calibration;
  /// The keys of the constants that the scenario gives, and that a calibration therefore leaves alone.
  std::set<std::string_view> stated_constants;
};

/// What reading a scenario found besides its meaning.
struct Reading {
  std::vector<std::string> warnings;
  /// With every default filled in.
  std::shared_ptr<const Json> resolved;
};

struct Scenario {
  std::string description;
  Model model;
  Platform platform;
  Policy policy;
  Training training;
  std::optional<Campaign> campaign;
  Software software;
  std::vector<Refusal> refusals;
  /// What the real job does that the prediction leaves out.
  std::vector<std::string> not_modelled;

  Count global_batch() const {
    return checked_product(training.workload.samples * policy.mesh.size(Axis::data), training.accumulation);
  }
};

/// The keys at the top of a scenario.
Names scenario_keys();

/// `layers` are JSON objects, of which the earlier override the later. These throw InputError.
Scenario read_scenario(const std::vector<Value>& layers, Reading& reading);
Platform read_platform(const std::vector<Value>& layers, Reading& reading);

}  // namespace steptime
