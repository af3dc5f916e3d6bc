// The changes to a scenario that advice tries.
#pragma once

#include "planning/concessions.hpp"

namespace steptime::planning {

struct Idea {
  /// The assignments to make. The first is the point of the idea, and any others make it possible.
  std::vector<std::string> changes;
  std::string caveat;
  Departure departure = Departure::none;
};

Idea idea_of(const Concession& concession);
/// Returns the changes that could make the job quicker, among them those that change the training.
std::vector<Idea> ideas_for_speed(const sim::Scenario& scenario);
/// Returns the changes that could save memory and leave the training as it is.
std::vector<Idea> ideas_for_memory(const sim::Scenario& scenario);

}  // namespace steptime::planning
