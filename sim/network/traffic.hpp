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
  /// The rate that the link really delivers.
  Bandwidth rate;
  Bytes payload;
  /// How long the link's traffic takes at `rate`, including the protocols' flags.
  Duration busy;
  /// The NIC's node, if the link is a NIC's cable to the network.
  std::optional<int> node_of_nic;
};

struct Traffic {
  /// The payload that a rank sends, as the mean over the ranks.
  Bytes sent_per_rank;
  int links_in_use = 0;
  /// The busiest links, in descending order of `busy`.
  std::vector<LinkTraffic> links;
  /// The max rate of any NIC's cable to the network that is in use.
  Bandwidth fastest_nic;
};

/// `calls` says how often each group runs each collective. Keeps the `max_links` busiest links.
Traffic measure_traffic(CollectiveTuner& tuner, const std::map<Collective, Count>& calls, int max_links);

/// Plans the calls, and returns how many sends the `message` fidelity would simulate.
double count_sends(CollectiveTuner& tuner, const std::map<Collective, Count>& calls);

}  // namespace steptime::sim
