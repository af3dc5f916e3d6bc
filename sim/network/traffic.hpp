// What a step's collectives put on the wires. It follows from the Patterns, and so is the same at every fidelity.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/network/tuner.hpp"

namespace steptime::sim {

struct LinkTraffic {
  std::string name;
  Bandwidth nameplate;
  /// What it really delivers.
  Bandwidth rate;
  Bytes payload;
  /// How long its traffic takes at that rate, with the protocols' flags.
  Duration busy;
  /// Only of a NIC's cable to the network.
  std::optional<int> node_of_nic;
};

struct Traffic {
  /// Payload, mean over ranks.
  Bytes sent_per_rank;
  int links_in_use = 0;
  /// The busiest first.
  std::vector<LinkTraffic> links;
  /// The highest rate of any such cable.
  Bandwidth fastest_nic;
};

/// `calls` says how often each group runs each collective. Keeps the `max_links` busiest links.
Traffic measure_traffic(CollectiveTuner& tuner, const std::map<Collective, Count>& calls, int max_links);

/// Plans the calls, and returns how many sends the `message` fidelity would simulate.
double count_sends(CollectiveTuner& tuner, const std::map<Collective, Count>& calls);

}  // namespace steptime::sim
