// What a step's collectives put on the wires. It follows from the Patterns, and so is the same at every fidelity.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/network/planner.hpp"

namespace steptime {

struct LinkTraffic {
  std::string name;
  Bandwidth nameplate;
  Bytes payload;
  /// How long its traffic takes at the rate that it really delivers.
  Duration busy;
};

struct Traffic {
  /// Payload, mean over ranks.
  Bytes sent_per_rank;
  /// Of the links that can limit anything, the busiest first.
  std::vector<LinkTraffic> links;
};

/// `calls` says how often each group runs each collective.
Traffic measure_traffic(Planner& planner, const std::map<Collective, Count>& calls, int most_links);

}  // namespace steptime
