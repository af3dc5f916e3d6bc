#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/value.hpp"
#include "models/model.hpp"
#include "sim/collectives/library.hpp"
#include "sim/training/policy.hpp"
#include "sim/training/training.hpp"

namespace steptime {

/// What collectives need: the part of a scenario that does not depend on a model.
struct Platform {
  Cluster cluster;
  CollectiveSettings collectives;
  /// How many times as long these ranks' kernels take.
  std::map<Rank, double> slow_ranks;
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
};

/// `layers` are JSON objects, of which the earlier override the later. These throw InputError.
Scenario read_scenario(const std::vector<Value>& layers, Reading& reading);
Platform read_platform(const std::vector<Value>& layers, Reading& reading);

}  // namespace steptime
