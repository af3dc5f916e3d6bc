// Changes that make a job quicker or smaller by training something else. They are offered, and never taken silently.
#pragma once

#include "sim/scenario/scenario.hpp"

namespace steptime::planning {

/// How far a change departs from the training that was asked for, from not at all to most.
enum class Departure { none, numerics, adapters, quantized_adapters };
inline constexpr auto departures =
    vocabulary<Departure>("departure", "none", "numerics", "adapters", "quantized adapters");

struct Concession {
  /// The assignments to make, in the syntax of --set.
  std::vector<std::string> changes;
  Departure departure = Departure::none;
  /// A name such as "QLoRA", and what it does to the training.
  std::string name;
  std::string effect;
  /// Whether it is made for memory. Otherwise it is made for speed.
  bool saves_memory = false;
};

/// Returns those that apply to the scenario, whether or not its software and its GPUs have them.
std::vector<Concession> list_concessions(const sim::Scenario& scenario);

}  // namespace steptime::planning
